account: sanmon-generate
view: true
aggregateLabels: [rbac.sanmon.dev/aggregate-to-generate, rbac.kyverno.io/aggregate-to-background-controller]
aggregateSelector: {app.kubernetes.io/component: background-controller, app.kubernetes.io/instance: kyverno, app.kubernetes.io/part-of: kyverno}
ownNamespace:
  - {apiGroups: [sanmon.dev], resources: [pendingrequests], verbs: [list, watch, create, delete]}
  - {apiGroups: [sanmon.dev], resources: [checkpoints], verbs: [list, create, patch, delete]}
rules:
  - {apiGroups: [""], resources: [namespaces, configmaps], verbs: [get, list, watch]}
  # It makes sure of a policy before it writes.
  - {apiGroups: [kyverno.io], resources: [clusterpolicies, policies, policyexceptions], verbs: [get, list, watch]}
  - {apiGroups: [policies.kyverno.io], resources: [generatingpolicies, namespacedgeneratingpolicies, policyexceptions], verbs: [get, list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get]}
  # What Kyverno's chart lets its background controller write.
  - apiGroups: ["", events.k8s.io, networking.k8s.io, rbac.authorization.k8s.io, resource.k8s.io, kyverno.io]
    resources: [configmaps, resourcequotas, limitranges, events, ingresses, ingressclasses, networkpolicies, roles, rolebindings,
      resourceclaims, resourceclaimtemplates, clusterpolicies, policies, policyexceptions]
    verbs: [get, list, watch, create, update, patch, delete]
