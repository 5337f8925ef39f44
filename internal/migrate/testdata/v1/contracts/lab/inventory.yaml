---
apiVersion: v1
kind: Namespace
metadata:
  labels:
    kubernetes.io/metadata.name: lab
  name: lab
spec:
  finalizers:
  - kubernetes
status:
  phase: Active
