# Strategic merge patches. See the type example for the keys.
- name: labels
  kinds: [Service, ConfigMap]
  mutate: {patchStrategicMerge: {metadata: {labels: {team: shop, +(tier): web}}}}
- name: default
  kinds: [Service]
  mutate: {patchStrategicMerge: {spec: {+(loadBalancerClass): internal, (type): LoadBalancer}}}
- name: pod-field
  kinds: [Pod]
  mutate: {patchStrategicMerge: {spec: {automountServiceAccountToken: false}}}
  reads: ["Object{spec: Object.spec{automountServiceAccountToken: false}}"]
- name: pod-annotation-from-namespace
  kinds: [Pod]
  mutate: {patchStrategicMerge: {metadata: {annotations: {example.com/home: "ns-{{ request.namespace }}"}}}}
- name: null-removes
  kinds: [Deployment]
  mutate: {patchStrategicMerge: {metadata: {labels: {debug: null}}, spec: {minReadySeconds: null}}}
- name: directives
  kinds: [Deployment]
  mutate:
    patchStrategicMerge:
      spec: {template: {spec: {nodeSelector: {$patch: replace, pool: web}, affinity: {$patch: delete}, volumes: [{name: docker, $patch: delete}]}}}
- name: atomic-list
  kinds: [Pod]
  mutate: {patchStrategicMerge: {spec: {tolerations: [{key: spot, operator: Exists, effect: NoSchedule}]}}}
- name: scalar-list
  kinds: [ConfigMap]
  mutate: {patchStrategicMerge: {metadata: {finalizers: [example.com/backup]}}}
- name: sidecar
  kinds: [Deployment]
  mutate:
    patchStrategicMerge:
      spec:
        template:
          metadata: {(annotations): {(example.com/logs): "true"}}
          spec:
            containers: [{name: shipper, image: "shipper:2", volumeMounts: [{name: logs, mountPath: /logs}]}]
            volumes: [{name: logs, emptyDir: {medium: Memory}}]
  sample:
    apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web}
    spec:
      selector: {matchLabels: {app: web}}
      template: {metadata: {labels: {app: web}, annotations: {example.com/logs: "true"}}, spec: {containers: [{name: web, image: web}]}}
- name: pull-secret
  kinds: [Pod]
  mutate: {patchStrategicMerge: {spec: {containers: [{<(image): "corp.example/*"}], imagePullSecrets: [{name: corp}]}}}
- name: pull-policy
  kinds: [Pod]
  mutate: {patchStrategicMerge: {spec: {containers: [{(image): "*:latest | *:edge", imagePullPolicy: Always}]}}}
  notes: [merge-order]
- name: container-defaults
  kinds: [Pod]
  mutate:
    patchStrategicMerge:
      spec:
        initContainers: [{(name): "?*", securityContext: {+(readOnlyRootFilesystem): true}}]
        containers: [{(name): "*", resources: {limits: {+(memory): 1Gi}}}]
  notes: [add-anchor-decided-once]
- name: variable-in-every-container
  kinds: [StatefulSet]
  mutate:
    patchStrategicMerge:
      spec: {template: {spec: {containers: [{(name): "*", env: [{name: NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}]}]}}}
- name: named-and-anchored
  kinds: [Deployment]
  mutate:
    patchStrategicMerge:
      spec: {template: {spec: {containers: [{(name): "app*", tty: true}, {name: proxy, image: "proxy:1"}]}}}
  notes: [merge-order]
- name: ports
  kinds: [Service]
  mutate: {patchStrategicMerge: {spec: {ports: [{name: metrics, port: 9090, protocol: TCP}]}}}
- name: numeric-anchor
  kinds: [Deployment]
  mutate: {patchStrategicMerge: {spec: {(replicas): ">3", minReadySeconds: 10}}}
- name: own-value
  kinds: [ConfigMap]
  mutate: {patchStrategicMerge: {data: {owner: "{{ @ }}-checked"}}}
- name: computed-key
  kinds: [Namespace]
  mutate: {patchStrategicMerge: {metadata: {labels: {"name.example.com/{{ request.object.metadata.name }}": "true"}}}}
- name: user
  kinds: [Secret]
  policy: {background: false}
  mutate: {patchStrategicMerge: {metadata: {annotations: {+(example.com/author): "{{ request.userInfo.username }}"}}}}
- name: label-with-default
  kinds: [Deployment]
  mutate: {patchStrategicMerge: {spec: {template: {metadata: {labels: {team: "{{ request.object.metadata.labels.team || 'none' }}"}}}}}}
- name: copied-map
  kinds: [Deployment]
  mutate: {patchStrategicMerge: {spec: {template: {metadata: {annotations: "{{ request.object.metadata.annotations || `{}` }}"}}}}}
- name: copied-object
  kinds: [Deployment]
  context: [{name: strategy, variable: {value: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}}}}]
  mutate: {patchStrategicMerge: {spec: {strategy: "{{ strategy }}"}}}
  notes: [number-or-text]
- name: from-config-map
  kinds: [PersistentVolumeClaim]
  context: [{name: settings, configMap: {name: storage, namespace: platform}}]
  mutate: {patchStrategicMerge: {spec: {+(storageClassName): "{{ settings.data.class }}"}}}
  existing: [{apiVersion: v1, kind: ConfigMap, metadata: {name: storage, namespace: platform}, data: {class: fast}}]
  notes: [needless-error]
- name: from-namespace
  kinds: [Job]
  context: [{name: team, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}", jmesPath: "metadata.labels.team || 'none'"}}]
  mutate: {patchStrategicMerge: {metadata: {labels: {team: "{{ team }}"}}, spec: {+(ttlSecondsAfterFinished): 900}}}
- name: arithmetic
  kinds: [HorizontalPodAutoscaler]
  preconditions: {all: [{key: "{{ request.object.spec.maxReplicas }}", operator: LessThan, value: 4}]}
  mutate: {patchStrategicMerge: {spec: {maxReplicas: "{{ multiply(request.object.spec.maxReplicas, `2`) }}"}}}
- name: any-kind
  kinds: ["*"]
  mutate: {patchStrategicMerge: {metadata: {labels: {+(managed): "yes"}}}}
- name: custom-kind
  kinds: [example.com/v1/Widget]
  mutate: {patchStrategicMerge: {spec: {+(size): small, colours: [red]}}}
  notes: [unknown-schema]
- name: narrow-match
  match: {any: [{resources: {kinds: [Pod], namespaces: ["team-*"], selector: {matchLabels: {gpu: "true"}}}}]}
  exclude: {any: [{resources: {names: ["debug-*"]}}, {subjects: [{kind: Group, name: admins}]}]}
  policy: {background: false}
  mutate: {patchStrategicMerge: {spec: {runtimeClassName: nvidia}}}
  sample: {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: team-a, labels: {gpu: "true"}}, spec: {containers: [{name: a, image: a}]}}
- name: namespaced
  namespace: shop
  kinds: [Pod]
  mutate: {patchStrategicMerge: {spec: {+(priorityClassName): low}}}
  sample: {apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop}, spec: {containers: [{name: a, image: a}]}}
- name: on-update
  match: {any: [{resources: {kinds: [ConfigMap], operations: [UPDATE]}}]}
  preconditions: {any: [{key: "{{ request.object.data.version || '' }}", operator: NotEquals, value: "{{ request.oldObject.data.version || '' }}"}]}
  mutate: {patchStrategicMerge: {metadata: {annotations: {previous: "v{{ request.oldObject.data.version || '0' }}"}}}}
- name: affinity
  kinds: [Deployment]
  mutate:
    patchStrategicMerge:
      spec:
        template:
          spec:
            +(affinity):
              podAntiAffinity:
                preferredDuringSchedulingIgnoredDuringExecution:
                - {weight: 1, podAffinityTerm: {topologyKey: zone, labelSelector: {matchLabels: {app: "{{ request.object.metadata.name }}"}}}}
- name: whole-patch
  kinds: [ConfigMap]
  context: [{name: patch, variable: {jmesPath: "parse_json(request.object.data.patch)"}}]
  mutate: {patchStrategicMerge: "{{ patch }}"}
  refused: computed-patch
- name: anchor-around-default
  kinds: [Pod]
  mutate: {patchStrategicMerge: {spec: {volumes: [{(name): "*", (emptyDir): {+(sizeLimit): 2Gi}}]}}}
  notes: [merge-order, add-anchor-decided-once]
- name: two-anchored-elements
  kinds: [Pod]
  mutate: {patchStrategicMerge: {spec: {containers: [{(image): "*:nightly", imagePullPolicy: Always}, {(name): "debug*", stdin: true}]}}}
  notes: [merge-order]
- name: keyed-lists
  kinds: [Pod]
  mutate:
    patchStrategicMerge:
      spec:
        hostAliases: [{ip: 10.0.0.9, hostnames: [ledger]}]
        containers: [{(name): "*", env: [{name: REGION, value: north}], ports: [{containerPort: 9100, protocol: TCP, name: stats}]}]
  notes: [duplicate-keys]
- name: init-container
  kinds: [Pod]
  mutate: {patchStrategicMerge: {spec: {initContainers: [{name: tracer, image: "tracer:3", args: [--once]}], volumes: [{name: traces, hostPath: {path: /var/traces}}]}}}
- name: every-container-and-a-sidecar
  kinds: [Deployment]
  mutate:
    patchStrategicMerge:
      spec: {template: {spec: {containers: [{(name): "*", tty: true}, {name: proxy, image: "proxy:1"}]}}}
- name: two-ports
  kinds: [Service]
  mutate: {patchStrategicMerge: {spec: {ports: [{name: a, port: 81, protocol: TCP}, {name: b, port: 82, protocol: TCP}]}}}
- name: lists-of-mixed-depth
  kinds: [ConfigMap]
  mutate:
    patchStrategicMerge:
      metadata: {annotations: {count: "n{{ length([request.object.data.a && [[request.name, request.name]], request.name][][][]) }}"}}
  sample: {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: b}}
  notes: [needless-error]
- name: two-defaults
  kinds: [Namespace]
  mutate: {patchStrategicMerge: {metadata: {labels: {+(team): none, +(tier): web}}}}
  reads: ["'team': object.metadata.?labels[?'team'].orValue('none')"]
- name: a-name-so-long-that-the-controllers-would-otherwise-be-lost
  kinds: [Pod]
  mutate: {patchStrategicMerge: {spec: {nodeSelector: {pool: web}}}}
  policies: 3
  reads: ["-controllers annotations:", "-cronjobs annotations:"]
