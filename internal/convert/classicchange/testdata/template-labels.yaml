apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: template-labels
spec:
  rules:
    - name: tier
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          metadata:
            labels: {+(shop.example/tier): web}
