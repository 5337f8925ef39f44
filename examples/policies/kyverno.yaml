# Kyverno classic. The rules are written for Pods; autogen extends them to Deployments and the like.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: pinned-images
spec:
  rules:
    - name: no-latest
      match:
        any:
          - resources:
              kinds: [Pod]
      validate:
        failureAction: Audit
        message: Pin each image to a version.
        pattern:
          spec:
            =(initContainers):
              - image: "*:* & !*:latest"
            containers:
              - image: "*:* & !*:latest"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: default-tier
spec:
  rules:
    - name: add-label
      match:
        any:
          - resources:
              kinds: [Service]
      mutate:
        patchStrategicMerge:
          metadata:
            labels:
              +(tier): internal
