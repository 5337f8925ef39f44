apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: refused
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: first
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          metadata:
            labels: {stage: one}
    - name: second
      match: {any: [{resources: {kinds: [Pod, Service]}}]}
      mutate:
        patchStrategicMerge:
          metadata:
            labels: {stage: two}
    - name: rising
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        foreach:
          - list: request.object.spec.tolerations || `[]`
            patchesJson6902: |-
              - {op: remove, path: "/spec/tolerations/{{ elementIndex }}"}
    - name: test
      match: {any: [{resources: {kinds: [Secret]}}]}
      mutate:
        patchesJson6902: |-
          - {op: test, path: /type, value: Opaque}
    - name: computed
      match: {any: [{resources: {kinds: [Deployment]}}]}
      mutate:
        patchStrategicMerge:
          spec:
            strategy: "{{ request.oldObject.spec.strategy }}"
