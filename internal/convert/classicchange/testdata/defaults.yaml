apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: defaults
spec:
  rules:
    - name: defaults
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          spec:
            +(priorityClassName): batch
            securityContext: {+(runAsUser): 4000}
            initContainers:
              - (name): "*"
                securityContext: {readOnlyRootFilesystem: true}
