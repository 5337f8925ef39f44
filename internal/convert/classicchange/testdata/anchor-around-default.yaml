apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: anchor-around-default
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: limit
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          spec:
            volumes:
              - (name): "*"
                (emptyDir): {+(sizeLimit): 2Gi}
