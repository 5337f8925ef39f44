# Mutations with foreach. See the type example for the keys.
- name: mirror
  kinds: [Pod]
  mutate:
    foreach:
    - list: request.object.spec.containers
      preconditions: {all: [{key: "{{ element.image }}", operator: NotEquals, value: "mirror.example/*"}]}
      patchStrategicMerge: {spec: {containers: [{name: "{{ element.name }}", image: "mirror.example/{{ element.image }}"}]}}
    - list: request.object.spec.initContainers || []
      patchStrategicMerge: {spec: {initContainers: [{name: "{{ element.name }}", image: "mirror.example/{{ element.image }}"}]}}
  notes: [merge-order]
- name: image-parts
  kinds: [Pod]
  mutate:
    foreach:
    - list: request.object.spec.containers
      patchStrategicMerge:
        spec:
          containers:
          - name: "{{ element.name }}"
            image: 'mirror.example/{{ images.containers."{{ element.name }}".path }}:{{ images.containers."{{ element.name }}".tag }}'
  notes: [malformed-image]
- name: limit-from-request
  kinds: [Deployment]
  mutate:
    foreach:
    - list: request.object.spec.template.spec.containers[?resources.requests.memory]
      patchStrategicMerge:
        spec: {template: {spec: {containers: [{(name): "{{ element.name }}", resources: {limits: {+(memory): "{{ element.resources.requests.memory }}"}}}]}}}
  notes: [merge-order]
- name: all-sorts-of-container
  kinds: [Pod]
  mutate:
    foreach:
    - list: request.object.spec.[containers, initContainers][]
      patchStrategicMerge:
        spec:
          containers: [{(name): "{{ element.name }}", securityContext: {allowPrivilegeEscalation: false}}]
          initContainers: [{(name): "{{ element.name }}", securityContext: {allowPrivilegeEscalation: false}}]
- name: annotation-for-each
  kinds: [Pod]
  mutate:
    foreach:
    - list: request.object.spec.containers
      patchStrategicMerge: {metadata: {annotations: {"image.example.com/{{ element.name }}": "{{ element.image }}"}}}
- name: by-index
  kinds: [Pod]
  mutate:
    foreach:
    - list: request.object.spec.containers
      patchesJson6902: "- {op: add, path: '/spec/containers/{{ elementIndex }}/env/-', value: {name: CONTAINER, value: '{{ element.name }}'}}"
- name: size-limit
  kinds: [Pod]
  mutate:
    foreach:
    - list: request.object.spec.volumes[]
      preconditions:
        all:
        - {key: "{{ element.keys(@) }}", operator: AnyIn, value: emptyDir}
        - {key: "{{ element.emptyDir.medium || '' }}", operator: Equals, value: ""}
      patchesJson6902: "- {op: add, path: '/spec/volumes/{{ elementIndex }}/emptyDir/sizeLimit', value: 64Mi}"
- name: remove-backwards
  kinds: [Pod]
  mutate:
    foreach:
    - list: request.object.spec.tolerations
      order: Descending
      preconditions: {all: [{key: "{{ element.operator || '' }}", operator: Equals, value: Exists}]}
      patchesJson6902: "- {op: remove, path: '/spec/tolerations/{{ elementIndex }}'}"
- name: nested
  kinds: [Pod]
  mutate:
    foreach:
    - list: request.object.spec.containers
      foreach:
      - list: element.ports || []
        patchesJson6902: "- {op: remove, path: '/spec/containers/{{ elementIndex0 }}/ports/{{ elementIndex1 }}/hostPort'}"
- name: constant-list
  kinds: [Namespace]
  context: [{name: modes, variable: {value: [warn, audit]}}]
  mutate:
    foreach:
    - list: modes
      patchStrategicMerge: {metadata: {labels: {"+(pod-security.kubernetes.io/{{ element }})": baseline}}}
- name: volume-for-each
  kinds: [Deployment]
  mutate:
    foreach:
    - list: request.object.spec.template.spec.containers
      patchStrategicMerge: {spec: {template: {spec: {volumes: [{name: "tmp-{{ element.name }}", emptyDir: {medium: Memory}}]}}}}
  refused: foreach-list
- name: mount-in-each
  kinds: [Deployment]
  mutate:
    foreach:
    - list: request.object.spec.template.spec.containers
      patchStrategicMerge:
        spec:
          template:
            spec:
              containers: [{name: "{{ element.name }}", volumeMounts: [{name: tmp, mountPath: /tmp}]}]
              volumes: [{name: tmp, emptyDir: {medium: Memory}}]
- name: over-a-map
  kinds: [ConfigMap]
  mutate:
    foreach:
    - list: items(request.object.metadata.labels || `{}`, 'key', 'value')
      preconditions: {all: [{key: "{{ element.key }}", operator: Equals, value: "team*"}]}
      patchStrategicMerge: {metadata: {annotations: {"{{ element.key }}": "{{ element.value }}"}}}
- name: remove-forwards
  kinds: [Pod]
  mutate:
    foreach:
    - list: request.object.spec.tolerations
      patchesJson6902: "- {op: remove, path: '/spec/tolerations/{{ elementIndex }}'}"
  refused: shifting-index
- name: append-for-each
  kinds: [Pod]
  mutate:
    foreach:
    - list: request.object.spec.containers
      patchesJson6902: "- {op: add, path: /spec/volumes/-, value: {name: 'tmp-{{ element.name }}', emptyDir: {}}}"
