# Targets, generation and cleanup. See the type example for the keys.
- name: one-target
  kinds: [ConfigMap]
  mutate:
    targets: [{apiVersion: v1, kind: Secret, namespace: "{{ request.namespace }}", name: "{{ request.object.metadata.name }}"}]
    patchStrategicMerge: {metadata: {labels: {paired: "yes"}}}
  notes: [missing-target]
- name: targets-in-namespace
  kinds: [Secret]
  mutate:
    targets:
    - apiVersion: apps/v1
      kind: Deployment
      namespace: "{{ request.namespace }}"
      preconditions: {all: [{key: "{{ target.metadata.labels.reload || '' }}", operator: Equals, value: "yes"}]}
    patchStrategicMerge: {spec: {template: {metadata: {annotations: {secret: "{{ request.object.metadata.name }}"}}}}}
  existing:
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: default, labels: {reload: "yes"}}
    spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}
- name: targets-by-label
  kinds: [Namespace]
  mutate:
    mutateExistingOnPolicyUpdate: true
    targets: [{apiVersion: v1, kind: ConfigMap, name: "app-*", selector: {matchLabels: {shared: "true"}}}]
    patchesJson6902: "- {op: add, path: /data/seen, value: 'yes'}"
  existing:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: app-a, namespace: shop, labels: {shared: "true"}}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: app-b, namespace: shop}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: lab, labels: {shared: "true"}}}
  # Without an expression, Kyverno would change the targets with no trigger at all.
  reads: ["expression: resource.List('v1', 'configmaps', '')"]
- name: target-of-any-kind
  kinds: [ConfigMap]
  mutate:
    targets: [{apiVersion: v1, kind: "{{ request.object.data.kind }}", namespace: shop, name: web}]
    patchStrategicMerge: {metadata: {labels: {a: b}}}
  refused: computed-kind
- name: data
  kinds: [Namespace]
  generate:
    apiVersion: v1
    kind: ResourceQuota
    name: quota
    namespace: "{{ request.object.metadata.name }}"
    synchronize: true
    data: {metadata: {labels: {team: "{{ request.object.metadata.labels.team || 'none' }}"}}, spec: {hard: {pods: 20, requests.cpu: "4"}}}
  notes: [adoption]
  reads: ["metadata: name: quota namespace: (( object.metadata.name ))", "hard: pods: 20"]
- name: data-once
  kinds: [Deployment]
  preconditions: {all: [{key: "{{ request.object.spec.replicas }}", operator: GreaterThan, value: 1}]}
  generate:
    apiVersion: policy/v1
    kind: PodDisruptionBudget
    name: "{{ request.object.metadata.name }}"
    namespace: "{{ request.namespace }}"
    data: {spec: {maxUnavailable: 1, selector: "{{ request.object.spec.selector }}"}}
- name: cluster-scoped
  match: {any: [{resources: {kinds: [Namespace], operations: [CREATE]}}]}
  policy: {background: false}
  generate:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    name: "owner-{{ request.object.metadata.name }}"
    data:
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
      subjects: [{kind: User, name: "{{ request.userInfo.username }}"}]
- name: on-delete
  match: {any: [{resources: {kinds: [Secret], operations: [DELETE]}}]}
  generate: {apiVersion: v1, kind: ConfigMap, name: "gone-{{ request.object.metadata.name }}", namespace: audit, data: {data: {from: "{{ request.namespace }}"}}}
- name: clone
  kinds: [Namespace]
  generate: {apiVersion: v1, kind: Secret, name: pull, namespace: "{{ request.object.metadata.name }}", synchronize: true, clone: {namespace: platform, name: pull}}
  notes: [adoption, clone-onto-itself]
- name: renamed-clone
  kinds: [Namespace]
  generate: {apiVersion: v1, kind: ConfigMap, name: settings, namespace: "{{ request.object.metadata.name }}", clone: {namespace: platform, name: template}}
- name: synchronized-renamed-clone
  kinds: [Namespace]
  generate: {apiVersion: v1, kind: ConfigMap, name: settings, namespace: "{{ request.object.metadata.name }}", synchronize: true, clone: {namespace: platform, name: template}}
  refused: renamed-clone
- name: clone-list
  kinds: [Namespace]
  generate:
    namespace: "{{ request.object.metadata.name }}"
    synchronize: true
    cloneList: {namespace: platform, kinds: [v1/Secret, v1/ConfigMap], selector: {matchLabels: {shared: "true"}}}
  existing:
  - {apiVersion: v1, kind: Secret, metadata: {name: a, namespace: platform, labels: {shared: "true"}}}
  - {apiVersion: v1, kind: Secret, metadata: {name: b, namespace: platform}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: platform, labels: {shared: "true"}}, data: {a: b}}
  notes: [adoption]
- name: for-each
  kinds: [ConfigMap]
  generate:
    synchronize: true
    foreach:
    - list: split(request.object.data.teams || 'all', ',')
      preconditions: {all: [{key: "{{ element }}", operator: NotEquals, value: ""}]}
      apiVersion: v1
      kind: ServiceAccount
      name: "team-{{ elementIndex }}"
      namespace: "{{ request.namespace }}"
      data: {metadata: {annotations: {team: "{{ element }}"}}}
  notes: [adoption]
- name: namespaced
  namespace: shop
  kinds: [Service]
  generate: {apiVersion: v1, kind: ConfigMap, name: "{{ request.object.metadata.name }}", namespace: shop, data: {data: {type: "{{ request.object.spec.type }}"}}}
  sample: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {ports: [{port: 80}]}}
- name: namespaced-clone
  namespace: shop
  kinds: [Service]
  generate: {apiVersion: v1, kind: ConfigMap, name: "{{ request.object.metadata.name }}", namespace: shop, clone: {namespace: shop, name: template}}
  sample: {apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {ports: [{port: 80}]}}
  existing: [{apiVersion: v1, kind: ConfigMap, metadata: {name: template, namespace: shop}, data: {a: b}}]
  notes: [clone-onto-itself]
- name: computed-data
  kinds: [ConfigMap]
  generate: {apiVersion: v1, kind: Secret, name: copy, namespace: shop, data: {metadata: "{{ request.object.metadata }}"}}
  refused: computed-merge
- name: suspended-jobs
  cleanup:
    match: {any: [{resources: {kinds: [Job]}}]}
    exclude: {any: [{resources: {namespaces: [kube-system]}}, {resources: {selector: {matchLabels: {keep: "true"}}}}]}
    conditions: {all: [{key: "{{ target.spec.suspend || `false` }}", operator: Equals, value: true}]}
- name: scratch-maps
  namespace: shop
  cleanup:
    match: {any: [{resources: {kinds: [ConfigMap, Secret], names: ["tmp-*"]}}]}
    deletionPropagationPolicy: Foreground
  sample: {apiVersion: v1, kind: Secret, metadata: {name: tmp-1, namespace: shop}}
- name: old-pods
  cleanup:
    match: {any: [{resources: {kinds: [Pod]}}]}
    conditions:
      any:
      - {key: "{{ time_since('', '{{ target.metadata.creationTimestamp }}', '') }}", operator: GreaterThan, value: 24h}
      - {key: "{{ target.metadata.labels.phase || '' }}", operator: AnyIn, value: [done, failed]}
- name: unused-claims
  cleanup:
    match: {any: [{resources: {kinds: [PersistentVolumeClaim]}}]}
    context: [{name: pods, apiCall: {urlPath: "/api/v1/namespaces/{{ target.metadata.namespace }}/pods", jmesPath: "length(items)"}}]
    conditions: {all: [{key: "{{ pods }}", operator: Equals, value: 0}]}
- name: two-targets
  policies: 2
  kinds: [ConfigMap]
  mutate:
    targets:
    - {apiVersion: apps/v1, kind: Deployment, namespace: "{{ request.namespace }}", name: "web-*"}
    - {apiVersion: v1, kind: Secret, namespace: vault, name: stamps}
    patchStrategicMerge: {metadata: {annotations: {changed-by: "{{ request.object.metadata.name }} for {{ target.metadata.name }}"}}}
  notes: [missing-target]
- name: targets-that-trigger-themselves
  kinds: [Namespace]
  mutate:
    mutateExistingOnPolicyUpdate: true
    targets: [{apiVersion: v1, kind: Namespace}]
    patchStrategicMerge: {metadata: {labels: {+(team): none}}}
  reads: ["resources: [namespaces] targetMatchConditions:"]
- name: namespaced-targets
  namespace: shop
  kinds: [Secret]
  mutate:
    targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop}]
    patchStrategicMerge: {data: {secret: "{{ request.object.metadata.name }}"}}
  sample: {apiVersion: v1, kind: Secret, metadata: {name: a, namespace: shop}}
  existing: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}}, {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: lab}}]
- name: trigger-that-is-not-stored
  kinds: [Pod/exec]
  mutate:
    targets: [{apiVersion: v1, kind: Pod, namespace: "{{ request.namespace }}", name: "{{ request.name }}"}]
    patchStrategicMerge: {metadata: {labels: {entered: "yes"}}}
  notes: [missing-target]
  reads: ["targetMatchConditions: - name: triggered"]
  existing: [{apiVersion: v1, kind: Pod, metadata: {name: example, namespace: default}, spec: {containers: [{name: a, image: a}]}}]
- name: parentheses-in-data
  kinds: [Namespace]
  generate:
    apiVersion: v1
    kind: ConfigMap
    name: script
    namespace: "{{ request.object.metadata.name }}"
    data: {data: {sum: "echo $((1 + 2))", call: "f({{ request.object.metadata.name }})", answer: "yes", lines: "a: 1\nb: {{ request.name }}\n"}}
- name: failed-pods
  cleanup:
    match: {any: [{resources: {kinds: [Pod]}}]}
    conditions: {all: [{key: "{{ target.status.phase || '' }}", operator: Equals, value: Failed}]}
