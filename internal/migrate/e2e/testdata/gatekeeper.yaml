apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: ownerNAME}
spec:
  crd:
    spec:
      names: {kind: OwnerNAME}
      validation:
        openAPIV3Schema:
          type: object
          properties:
            domain: {type: string}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package owner

        owner := object.get(input.review.object, ["metadata", "annotations", "owner"], "")

        violation[{"msg": "no-owner: name an owner"}] {
          owner == ""
        }

        violation[{"msg": sprintf("foreign-owner: the owner must end with %v", [input.parameters.domain])}] {
          owner != ""
          not endswith(owner, input.parameters.domain)
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: OwnerNAME
metadata: {name: NAME}
spec:
  enforcementAction: deny
  match:
    scope: Namespaced
    namespaces: [NAME]
    kinds: [{apiGroups: [apps], kinds: [Deployment]}]
  parameters: {domain: "@example.com"}
