# What Kyverno's chart leaves in a cluster, with no Pod behind it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kyverno-admission-controller
  namespace: NAME
  annotations: {meta.helm.sh/release-name: kyverno, meta.helm.sh/release-namespace: NAME}
spec:
  replicas: 3
  selector:
    matchLabels: {app: kyverno}
  template:
    metadata:
      labels: {app: kyverno}
    spec:
      serviceAccountName: kyverno
      containers:
        - {name: kyverno, image: "registry.example.com/kyverno/kyverno:v1.19.0"}
---
apiVersion: v1
kind: Secret
metadata: {name: kyverno-tls, namespace: NAME}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: kyverno}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, namespace: NAME, name: kyverno}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shared, namespace: NAME}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: kyverno}
  - {kind: ServiceAccount, name: other}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: kyverno-resource-validating-webhook-cfg}
webhooks:
  - name: validate.kyverno.svc-ignore
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    clientConfig: {url: "https://ADDRESS"}
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kyverno-resource-mutating-webhook-cfg
  labels: {webhook.kyverno.io/managed-by: kyverno}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: kyverno-reports-controller, namespace: NAME}
spec: {holderIdentity: pod, renewTime: "2999-01-01T00:00:00.000000Z"}
