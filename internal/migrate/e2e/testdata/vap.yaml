apiVersion: v1
kind: ConfigMap
metadata: {name: owners, namespace: NAME}
data: {domain: "@example.com"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: NAME}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: NAME}
    resourceRules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
  variables:
    - {name: owner, expression: "object.metadata.?annotations.?owner.orValue('')"}
  validations:
    - expression: variables.owner != ''
      message: "no-owner: name an owner"
    - expression: variables.owner == '' || variables.owner.endsWith(params.data.domain)
      messageExpression: "'foreign-owner: the owner must end with ' + params.data.domain"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: NAME}
spec:
  policyName: NAME
  validationActions: [Deny]
  paramRef: {name: owners, namespace: NAME, parameterNotFoundAction: Deny}
