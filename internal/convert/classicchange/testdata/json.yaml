# JSON patches. See the type example for the keys.
- name: append
  kinds: [Pod]
  mutate: {patchesJson6902: "- {op: add, path: /spec/tolerations/-, value: {key: spot, operator: Exists}}"}
  reads: ["value: object.spec.?tolerations.orValue([]) + [{'key': 'spot', 'operator': 'Exists'}]"]
- name: missing-parents
  kinds: [Deployment]
  mutate:
    patchesJson6902: |-
      - {op: add, path: /spec/template/spec/securityContext/seccompProfile/type, value: RuntimeDefault}
      - {op: add, path: /spec/template/spec/securityContext/runAsNonRoot, value: true}
      - {op: add, path: /metadata/annotations/example.com~1hardened, value: "yes"}
- name: remove
  kinds: [Service]
  mutate: {patchesJson6902: '[{"op": "remove", "path": "/metadata/labels/debug"}, {"op": "remove", "path": "/spec/externalIPs"}]'}
- name: replace
  kinds: [Deployment]
  preconditions: {all: [{key: "{{ request.object.spec.replicas }}", operator: GreaterThan, value: 5}]}
  mutate: {patchesJson6902: "- {op: replace, path: /spec/replicas, value: 5}"}
- name: replace-missing
  kinds: [ConfigMap]
  mutate: {patchesJson6902: "- {op: replace, path: /data/mode, value: safe}"}
  sample: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {mode: fast}}
  notes: [replace-missing-key]
- name: first-container
  kinds: [Pod]
  mutate:
    patchesJson6902: |-
      - {op: add, path: /spec/containers/0/args/-, value: --quiet}
      - {op: add, path: /spec/initContainers/0, value: {name: wait, image: "wait:1"}}
- name: last-container
  kinds: [Pod]
  mutate: {patchesJson6902: "- {op: add, path: /spec/containers/-1/workingDir, value: /work}"}
- name: move-and-copy
  kinds: [ConfigMap]
  preconditions: {all: [{key: "{{ request.object.data.old || '' }}", operator: NotEquals, value: ""}]}
  mutate:
    patchesJson6902: |-
      - {op: move, from: /data/old, path: /data/new}
      - {op: copy, from: /data/new, path: /data/backup}
- name: variables
  kinds: [Ingress]
  mutate:
    patchesJson6902: |-
      - op: add
        path: /spec/tls/-
        value:
          secretName: {{ request.object.metadata.name }}-tls
          hosts: ["{{ request.object.spec.rules[0].host }}"]
- name: structure
  kinds: [Deployment]
  mutate:
    patchesJson6902: |-
      - op: add
        path: /metadata/labels
        value: {{ request.object.spec.template.metadata.labels }}
- name: computed-key
  kinds: [ConfigMap]
  mutate: {patchesJson6902: "- {op: add, path: '/data/{{ request.namespace }}', value: seen}"}
- name: custom-kind
  kinds: [example.com/v1/Widget]
  mutate: {patchesJson6902: "- {op: add, path: /spec/parts/-, value: {size: 2, name: bolt}}"}
  notes: [unknown-schema]
- name: test
  kinds: [Service]
  mutate:
    patchesJson6902: |-
      - {op: test, path: /spec/type, value: NodePort}
      - {op: add, path: /spec/externalTrafficPolicy, value: Local}
  refused: patch-test
- name: moved-element
  kinds: [Pod]
  mutate:
    patchesJson6902: |-
      - {op: add, path: /spec/containers/0, value: {name: first, image: "first:1"}}
      - {op: add, path: /spec/containers/1/env/-, value: {name: SECOND, value: "yes"}}
  refused: shifting-index
- name: two-appends
  kinds: [Pod]
  mutate:
    patchesJson6902: |-
      - {op: add, path: /spec/dnsConfig/searches/-, value: a.example}
      - {op: add, path: /spec/dnsConfig/searches/-, value: b.example}
      - {op: add, path: /spec/dnsConfig/options/-, value: {name: edns0}}
- name: index-past-end
  kinds: [Pod]
  mutate: {patchesJson6902: "- {op: add, path: /spec/containers/2/tty, value: true}"}
  notes: [index-past-end]
