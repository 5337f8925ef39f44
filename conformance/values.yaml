# The rights beyond the chart's own that Kyverno's suite takes for granted.
rbac:
  extraRules:
    - {apiGroups: ["", rbac.authorization.k8s.io], resources: [secrets, nodes, roles, rolebindings, clusterroles, clusterrolebindings], verbs: [get, list, watch]}
controllers:
  generate:
    extraRules: &writable
      - apiGroups: ["*"]
        resources: [configmaps, secrets, resourcequotas, limitranges, namespaces, nodes, nodes/status, pods,
          networkpolicies, roles, rolebindings, clusterroles, clusterrolebindings]
        verbs: [get, list, watch, create, update, patch, delete]
  mutate-existing:
    extraRules: *writable
  cleanup:
    extraRules:
      - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
