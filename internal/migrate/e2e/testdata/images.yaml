apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: NAME}
spec:
  rules:
    - name: digest
      match: {any: [{resources: {kinds: [Pod], namespaces: [NAME]}}]}
      verifyImages:
        - {imageReferences: ["example.invalid/*"], failureAction: Enforce, required: false}
---
apiVersion: policies.kyverno.io/v1
kind: ImageValidatingPolicy
metadata: {name: NAME}
spec:
  validationActions: [Deny]
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: NAME}
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
  matchImageReferences: [{glob: "example.invalid/*"}]
  attestors: []
  validations: [{expression: "true"}]
