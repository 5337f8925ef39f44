account: sanmon-mutate-existing
view: true
aggregateLabels: [rbac.sanmon.dev/aggregate-to-mutate-existing, rbac.kyverno.io/aggregate-to-background-controller]
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
