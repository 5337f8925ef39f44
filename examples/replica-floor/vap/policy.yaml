apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: replica-floor
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    objectSelector:
      matchLabels: {tier: critical}
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments]
        operations: [CREATE, UPDATE]
  validations:
    - expression: object.spec.replicas >= int(params.data.minReplicas)
      messageExpression: "'too-few-replicas: a critical Deployment needs at least ' + params.data.minReplicas"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: replica-floor
spec:
  policyName: replica-floor
  validationActions: [Deny]
  paramRef: {name: replica-floor, namespace: policies, parameterNotFoundAction: Deny}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: replica-floor, namespace: policies}
data:
  minReplicas: "2"
