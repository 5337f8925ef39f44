apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: replica-floor
spec:
  validationActions: [Deny]
  matchConstraints:
    objectSelector:
      matchLabels: {tier: critical}
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments]
        operations: [CREATE, UPDATE]
  variables:
    - name: floor
      expression: string(resource.Get('v1', 'configmaps', 'policies', 'replica-floor').data.minReplicas)
  validations:
    - expression: object.spec.replicas >= int(variables.floor)
      messageExpression: "'too-few-replicas: a critical Deployment needs at least ' + variables.floor"
---
apiVersion: v1
kind: ConfigMap
metadata: {name: replica-floor, namespace: policies}
data:
  minReplicas: "2"
