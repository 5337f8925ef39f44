apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: global-anchor
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: secret
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          spec:
            containers:
              - <(image): "vault.example/*"
            imagePullSecrets:
              - name: vault
