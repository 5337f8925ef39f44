apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: targets
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: stamp
      match: {any: [{resources: {kinds: [ConfigMap]}}]}
      mutate:
        targets:
          - {apiVersion: apps/v1, kind: Deployment, namespace: "{{ request.namespace }}", name: "web-*"}
          - {apiVersion: v1, kind: Secret, namespace: vault, name: stamps}
        patchStrategicMerge:
          metadata:
            annotations: {changed-by: "{{ request.object.metadata.name }} for {{ target.metadata.name }}"}
