# It may delete nothing until it is granted that, kind by kind.
account: sanmon-cleanup
view: true
aggregateLabels: [rbac.sanmon.dev/aggregate-to-cleanup, rbac.kyverno.io/aggregate-to-cleanup-controller]
aggregateSelector: {app.kubernetes.io/component: cleanup-controller, app.kubernetes.io/instance: kyverno, app.kubernetes.io/part-of: kyverno}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [kyverno.io], resources: [cleanuppolicies/status, clustercleanuppolicies/status], verbs: [patch]}
  - {apiGroups: [policies.kyverno.io], resources: [deletingpolicies/status, namespaceddeletingpolicies/status], verbs: [patch]}
