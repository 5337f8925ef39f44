apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: conditional-anchor
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: pull
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          spec:
            containers:
              - (image): "*:nightly"
                imagePullPolicy: Always
              - (name): "debug*"
                stdin: true
