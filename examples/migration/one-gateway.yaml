# A Gatekeeper policy that reads other objects, which a ValidatingAdmissionPolicy cannot.
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: onegateway
spec:
  crd:
    spec:
      names:
        kind: OneGateway
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package onegateway

        service := input.review.object

        violation[{"msg": "a load balancer needs the label team"}] {
          service.spec.type == "LoadBalancer"
          not service.metadata.labels.team
        }

        violation[{"msg": msg}] {
          service.spec.type == "LoadBalancer"
          other := data.inventory.namespace[input.review.namespace].v1.Service[name]
          name != service.metadata.name
          other.spec.type == "LoadBalancer"
          msg := sprintf("%v is this namespace's load balancer already", [name])
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: OneGateway
metadata:
  name: one-gateway
spec:
  match:
    kinds:
      - apiGroups: [""]
        kinds: [Service]
