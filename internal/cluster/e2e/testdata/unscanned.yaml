# Policies whose results only admission can know.
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: by-user}
spec:
  validationActions: [Audit]
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  validations: [{expression: "request.userInfo.username != 'admin'", message: not as admin}]
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: on-admission}
spec:
  background: false
  rules:
    - name: mark
      match: {any: [{resources: {kinds: [ConfigMap], namespaces: [shop]}}]}
      mutate: {patchStrategicMerge: {metadata: {annotations: {marked: "true"}}}}
    - name: refuse
      match: {any: [{resources: {kinds: [ConfigMap], namespaces: [shop], names: [refused]}}]}
      validate: {failureAction: Enforce, message: not this one, deny: {}}
