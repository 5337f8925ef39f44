apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: rule-order
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: owner
      match: {any: [{resources: {kinds: [ConfigMap]}}]}
      mutate:
        patchStrategicMerge:
          metadata:
            labels: {+(owner): nobody}
    - name: orphan
      match: {any: [{resources: {kinds: [ConfigMap]}}]}
      preconditions:
        all: [{key: "{{ request.object.metadata.labels.owner || '' }}", operator: Equals, value: nobody}]
      mutate:
        patchStrategicMerge:
          metadata:
            annotations: {orphan: "true"}
    - name: unrelated
      match: {any: [{resources: {kinds: [ConfigMap]}}]}
      mutate:
        patchStrategicMerge:
          data: {seen: "true"}
