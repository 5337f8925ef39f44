# A native ValidatingAdmissionPolicy, its binding and its parameters.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: deployment-owner
spec:
  paramKind:
    apiVersion: v1
    kind: ConfigMap
  matchConstraints:
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments]
  validations:
    - expression: object.metadata.?annotations.?owner.orValue('').endsWith(params.data.domain)
      messageExpression: "'owner-invalid: the annotation owner must end with ' + params.data.domain"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: deployment-owner
spec:
  policyName: deployment-owner
  validationActions: [Warn]
  paramRef:
    name: owners
    namespace: policies
    parameterNotFoundAction: Allow
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: owners
  namespace: policies
data:
  domain: "@example.com"
