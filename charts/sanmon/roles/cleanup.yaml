# It may delete nothing until it is granted that, kind by kind.
account: sanmon-cleanup
view: true
aggregateLabels: [rbac.sanmon.dev/aggregate-to-cleanup, rbac.kyverno.io/aggregate-to-cleanup-controller]
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [kyverno.io], resources: [cleanuppolicies/status, clustercleanuppolicies/status], verbs: [patch]}
  - {apiGroups: [policies.kyverno.io], resources: [deletingpolicies/status, namespaceddeletingpolicies/status], verbs: [patch]}
