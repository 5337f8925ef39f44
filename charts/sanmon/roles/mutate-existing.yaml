account: sanmon-mutate-existing
view: true
aggregateLabels: [rbac.sanmon.dev/aggregate-to-mutate-existing, rbac.kyverno.io/aggregate-to-background-controller]
aggregateSelector: {app.kubernetes.io/component: background-controller, app.kubernetes.io/instance: kyverno, app.kubernetes.io/part-of: kyverno}
ownNamespace:
  - {apiGroups: [sanmon.dev], resources: [pendingrequests], verbs: [list, watch, create, delete]}
rules:
  - {apiGroups: [""], resources: [namespaces, configmaps], verbs: [get, list, watch]}
  # It makes sure of a policy before it writes.
  - {apiGroups: [kyverno.io], resources: [clusterpolicies, policies, policyexceptions], verbs: [get, list, watch]}
  - {apiGroups: [policies.kyverno.io], resources: [mutatingpolicies, namespacedmutatingpolicies, policyexceptions], verbs: [get, list, watch]}
  # What Kyverno's chart lets its background controller write.
  - apiGroups: ["", events.k8s.io, networking.k8s.io, rbac.authorization.k8s.io, resource.k8s.io, kyverno.io]
    resources: [configmaps, resourcequotas, limitranges, events, ingresses, ingressclasses, networkpolicies, roles, rolebindings,
      resourceclaims, resourceclaimtemplates, clusterpolicies, policies, policyexceptions]
    verbs: [get, list, watch, update]
