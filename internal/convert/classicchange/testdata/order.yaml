# Policies of several rules. See the type example for the keys.
- name: independent
  policies: 2
  rules:
  - {kinds: [Service], mutate: {patchStrategicMerge: {metadata: {labels: {a: "1"}}}}}
  - {kinds: [Service], mutate: {patchStrategicMerge: {metadata: {annotations: {b: "2"}}}}}
- name: reads-what-was-written
  policies: 1
  rules:
  - {kinds: [Service], mutate: {patchStrategicMerge: {metadata: {labels: {+(team): none}}}}}
  - {kinds: [Service], mutate: {patchStrategicMerge: {metadata: {annotations: {owner: "{{ request.object.metadata.labels.team }}"}}}}}
- name: later-wins
  policies: 1
  rules:
  - {kinds: [ConfigMap], mutate: {patchStrategicMerge: {data: {mode: slow}}}}
  - kinds: [ConfigMap]
    preconditions: {all: [{key: "{{ request.namespace }}", operator: Equals, value: "prod*"}]}
    mutate: {patchStrategicMerge: {data: {mode: fast}}}
- name: override-by-label
  rules:
  - {kinds: [Pod], mutate: {patchStrategicMerge: {spec: {priorityClassName: low}}}}
  - match: {any: [{resources: {kinds: [Pod], selector: {matchLabels: {tier: critical}}}}]}
    mutate: {patchStrategicMerge: {spec: {priorityClassName: high}}}
- name: override-by-namespace
  rules:
  - {kinds: [Service, ConfigMap], mutate: {patchStrategicMerge: {metadata: {labels: {stage: test}}}}}
  - match: {any: [{resources: {kinds: [Service], namespaces: [prod], operations: [CREATE]}}]}
    mutate: {patchStrategicMerge: {metadata: {labels: {stage: live}}}}
  policies: 1
- name: selects-what-was-written
  rules:
  - {kinds: [Service], mutate: {patchStrategicMerge: {metadata: {labels: {+(tier): web}}}}}
  - match: {any: [{resources: {kinds: [Service], selector: {matchLabels: {tier: web}}}}]}
    mutate: {patchStrategicMerge: {metadata: {annotations: {public: "yes"}}}}
- name: two-appends
  policies: 1
  rules:
  - {kinds: [Pod], mutate: {patchesJson6902: "- {op: add, path: /spec/tolerations/-, value: {key: a, operator: Exists}}"}}
  - {kinds: [Pod], mutate: {patchesJson6902: "- {op: add, path: /spec/tolerations/-, value: {key: b, operator: Exists}}"}}
- name: with-validation
  policies: 2
  rules:
  - {kinds: [Service], mutate: {patchStrategicMerge: {metadata: {labels: {+(team): none}}}}}
  - {kinds: [Service], validate: {failureAction: Enforce, allowExistingViolations: false, pattern: {metadata: {labels: {team: "!nobody"}}}}}
- name: first-only
  policy: {applyRules: One}
  rules:
  - {kinds: [Service], mutate: {patchStrategicMerge: {metadata: {labels: {a: "1"}}}}}
  - {kinds: [Service], mutate: {patchStrategicMerge: {metadata: {labels: {b: "2"}}}}}
  refused: apply-rules
- name: override-by-namespace-label
  policies: 1
  rules:
  - {kinds: [Service], mutate: {patchStrategicMerge: {metadata: {labels: {stage: test}}}}}
  - match: {any: [{resources: {kinds: [Service, ConfigMap], namespaceSelector: {matchLabels: {live: "true"}}}}]}
    mutate: {patchStrategicMerge: {metadata: {labels: {stage: live}}}}
- name: pod-and-its-controller
  rules:
  - {kinds: [Pod], mutate: {patchStrategicMerge: {spec: {priorityClassName: low}}}}
  - {kinds: [DaemonSet], mutate: {patchStrategicMerge: {spec: {template: {spec: {priorityClassName: high}}}}}}
