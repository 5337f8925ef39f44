apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: foreach-json
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: mounts
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        foreach:
          - list: request.object.spec.containers
            foreach:
              - list: element.volumeMounts || `[]`
                order: Descending
                preconditions:
                  all: [{key: "{{ element.name }}", operator: Equals, value: scratch}]
                patchesJson6902: |-
                  - op: remove
                    path: /spec/containers/{{ elementIndex0 }}/volumeMounts/{{ elementIndex1 }}
          - list: request.object.spec.containers
            patchesJson6902: |-
              - op: add
                path: /metadata/annotations/image-{{ elementIndex }}
                value: "{{ element.image }}"
