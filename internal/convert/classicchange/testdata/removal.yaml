apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: removal
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: strip
      match: {any: [{resources: {kinds: [Service]}}]}
      mutate:
        patchStrategicMerge:
          metadata:
            annotations: {shop.example/draft: null}
          spec:
            selector: {live: "yes"}
