# Each policy refuses the ConfigMap whose label "breaks" is what it finds in one of the caches.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: other}
data: {word: configmap, second: called}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: global, namespace: other}
---
apiVersion: kyverno.io/v2
kind: GlobalContextEntry
metadata: {name: accounts}
spec:
  kubernetesResource: {version: v1, resource: serviceaccounts, namespace: other}
---
apiVersion: kyverno.io/v2
kind: GlobalContextEntry
metadata: {name: called}
spec:
  apiCall: {urlPath: /api/v1/namespaces/other/configmaps/settings, refreshInterval: 10s}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: lookups}
spec:
  validationFailureAction: Enforce
  rules:
    - name: configmap
      match: {any: [{resources: {kinds: [ConfigMap], names: [sample], namespaceSelector: {matchLabels: {tier: guarded}}}}]}
      context: [{name: settings, configMap: {namespace: other, name: settings}}]
      validate:
        message: configmap says no
        deny: {conditions: {all: [{key: "{{ request.object.metadata.labels.breaks }}", operator: Equals, value: "{{ settings.data.word }}"}]}}
    - name: global
      match: {any: [{resources: {kinds: [ConfigMap], names: [sample]}}]}
      context: [{name: accounts, globalReference: {name: accounts, jmesPath: "[].metadata.name"}}]
      validate:
        message: global says no
        deny: {conditions: {all: [{key: "{{ request.object.metadata.labels.breaks }}", operator: AnyIn, value: "{{ accounts }}"}]}}
    - name: called
      match: {any: [{resources: {kinds: [ConfigMap], names: [sample]}}]}
      context: [{name: word, globalReference: {name: called, jmesPath: data.second}}]
      validate:
        message: called says no
        deny: {conditions: {all: [{key: "{{ request.object.metadata.labels.breaks }}", operator: Equals, value: "{{ word }}"}]}}
