---
apiVersion: v1
data:
  domain: '@example.com'
kind: ConfigMap
metadata:
  name: owners
  namespace: lab
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  annotations:
    sanmon.dev/policy-id: lab
  name: lab
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: lab
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      operations:
      - CREATE
      - UPDATE
      resources:
      - deployments
      scope: '*'
  paramKind:
    apiVersion: v1
    kind: ConfigMap
  validations:
  - expression: variables.owner != ''
    message: 'no-owner: name an owner'
  - expression: variables.owner == '' || variables.owner.endsWith(params.data.domain)
    messageExpression: '''foreign-owner: the owner must end with '' + params.data.domain'
  variables:
  - expression: object.metadata.?annotations.?owner.orValue('')
    name: owner
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: lab
spec:
  paramRef:
    name: owners
    namespace: lab
    parameterNotFoundAction: Deny
  policyName: lab
  validationActions:
  - Deny
