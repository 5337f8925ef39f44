---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: ownerlab
spec:
  crd:
    spec:
      names:
        kind: Ownerlab
      validation:
        legacySchema: false
        openAPIV3Schema:
          properties:
            domain:
              type: string
          type: object
  targets:
  - rego: |
      package owner

      owner := object.get(input.review.object, ["metadata", "annotations", "owner"], "")

      violation[{"msg": "no-owner: name an owner"}] {
        owner == ""
      }

      violation[{"msg": sprintf("foreign-owner: the owner must end with %v", [input.parameters.domain])}] {
        owner != ""
        not endswith(owner, input.parameters.domain)
      }
    target: admission.k8s.gatekeeper.sh
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Ownerlab
metadata:
  name: lab
spec:
  enforcementAction: deny
  match:
    kinds:
    - apiGroups:
      - apps
      kinds:
      - Deployment
    namespaces:
    - lab
    scope: Namespaced
  parameters:
    domain: '@example.com'
