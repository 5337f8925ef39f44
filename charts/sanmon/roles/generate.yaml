account: sanmon-generate
view: true
aggregateLabels: [rbac.sanmon.dev/aggregate-to-generate, rbac.kyverno.io/aggregate-to-background-controller]
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
