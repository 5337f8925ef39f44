# No webhook has checked these.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: sound}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  validations:
    - {expression: "object.metadata.labels.breaks != 'sound'", message: sound says no}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: unsound}
spec:
  matchConstraints:
    objectSelector: {matchLabels: {breaks: unsound}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
  validations:
    - expression: "1 +"
