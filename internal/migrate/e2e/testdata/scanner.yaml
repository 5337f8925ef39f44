# No controller aggregates the role view here.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: scanner}
rules:
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: scanner}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: scanner}
subjects: [{kind: ServiceAccount, namespace: sanmon, name: sanmon}]
