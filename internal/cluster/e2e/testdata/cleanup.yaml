apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: deletes-configmaps}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, delete]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: deletes-configmaps}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: deletes-configmaps}
subjects: [{kind: ServiceAccount, name: sanmon-cleanup, namespace: sanmon}]
