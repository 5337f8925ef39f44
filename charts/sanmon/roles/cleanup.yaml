# It may delete nothing until it is granted that, kind by kind.
account: sanmon-cleanup
view: true
aggregateLabels: [rbac.sanmon.dev/aggregate-to-cleanup, rbac.kyverno.io/aggregate-to-cleanup-controller]
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
