# A Gatekeeper template in Rego, and a constraint that uses it.
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: requiredlimits
spec:
  crd:
    spec:
      names:
        kind: RequiredLimits
      validation:
        openAPIV3Schema:
          type: object
          required: [resources]
          properties:
            resources:
              type: array
              items:
                type: string
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package requiredlimits

        import rego.v1

        violation contains {"msg": msg} if {
          some field in ["initContainers", "containers"]
          some container in input.review.object.spec.template.spec[field]
          some resource in input.parameters.resources
          not container.resources.limits[resource]
          msg := sprintf("container %v has no %v limit", [container.name, resource])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: RequiredLimits
metadata:
  name: memory-limits
spec:
  enforcementAction: warn
  match:
    kinds:
      - apiGroups: [apps]
        kinds: [Deployment]
  parameters:
    resources: [memory]
