apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: replicafloor
spec:
  crd:
    spec:
      names: {kind: ReplicaFloor}
      validation:
        openAPIV3Schema:
          type: object
          properties:
            minReplicas: {type: integer}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package replicafloor

        # Rego passes over what is undefined, so without its parameter this policy
        # would admit everything. Two values for one rule make that an error.
        least := object.get(input.parameters, "minReplicas", 0)
        least := "unset" { not input.parameters.minReplicas }

        violation[{"msg": msg}] {
          input.review.object.spec.replicas < least
          msg := sprintf("too-few-replicas: a critical Deployment needs at least %v", [least])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: ReplicaFloor
metadata:
  name: replica-floor
spec:
  match:
    kinds:
      - {apiGroups: [apps], kinds: [Deployment]}
    labelSelector:
      matchLabels: {tier: critical}
  parameters:
    minReplicas: 2
