# Rules in styles that the public library lacks. Each must convert with no unexplained difference.
# A line that starts with "#=" must appear in the output for Kyverno; "#!" names a refusal, at the line that ends in "# here".
- name: wildcard-built-by-join
  #= object.metadata.name.startsWith(group + '-')
  match: {any: [{resources: {kinds: [Namespace], operations: [CREATE]}}]}
  validate:
    deny:
      conditions:
        all: [{key: "{{ request.object.metadata.name }}", operator: AnyNotIn, value: "{{ request.userInfo.groups[].join('-', [@, '*']) }}"}]
- name: wildcard-as-default
  #= startsWith('tmp-')
  validate:
    deny:
      conditions:
        all: [{key: "{{ request.object.metadata.name }}", operator: Equals, value: "{{ request.object.metadata.labels.banned || 'tmp-*' }}"}]
- name: wildcards-in-a-table
  #= .replace('*',
  context:
    - name: allowed
      variable: {value: {default: ["ghcr.io/*"], prod: ["ghcr.io/acme/*", "quay.io/*"]}, jmesPath: '"{{ request.namespace }}"', default: [nginx]}
  validate:
    foreach:
      - list: request.object.spec.containers
        deny: {conditions: {all: [{key: "{{ element.image }}", operator: AnyNotIn, value: "{{ allowed }}"}]}}
- name: wildcards-in-listed-objects
  #= .replace('*',
  context: [{name: banned, apiCall: {urlPath: /api/v1/namespaces/rules/configmaps, jmesPath: "items[].data.image"}}]
  validate: {deny: {conditions: {any: [{key: "{{ request.object.spec.containers[].image }}", operator: AnyIn, value: "{{ banned }}"}]}}}
- name: missing-config-map
  #= variables.settings == null
  context: [{name: settings, configMap: {name: settings, namespace: rules}}]
  preconditions: {all: [{key: "{{ settings.data.mode || '' }}", operator: Equals, value: strict}]}
  validate: {pattern: {metadata: {labels: {team: "?*"}}}}
- name: list-in-a-config-map
  context: [{name: settings, configMap: {name: settings, namespace: rules}}]
  validate: {deny: {conditions: {all: [{key: "{{ request.namespace }}", operator: AnyNotIn, value: "{{ settings.data.namespaces }}"}]}}}
- name: loop-over-a-config-map
  #= != null
  context: [{name: settings, configMap: {name: settings, namespace: rules}}]
  validate:
    foreach:
      - list: split(settings.data.labels || 'team', ',')
        deny: {conditions: {all: [{key: "{{ element }}", operator: AnyNotIn, value: "{{ keys(request.object.metadata.labels || `{}`) }}"}]}}
- name: loop-over-wildcards-in-a-config-map
  #= .replace('*',
  match: {any: [{resources: {kinds: [Service], operations: [CREATE]}}]}
  context: [{name: settings, configMap: {name: settings, namespace: rules}}]
  validate:
    foreach:
      - list: split(settings.data.banned || '', ',')
        deny: {conditions: {all: [{key: "{{ request.object.metadata.name }}", operator: Equals, value: "{{ element }}"}]}}
- name: loop-over-written-wildcards
  #= endsWith('-old')
  match: {any: [{resources: {kinds: [Service], operations: [CREATE]}}]}
  context: [{name: banned, variable: {value: ["tmp-*", "*-old"]}}]
  validate:
    foreach:
      - list: banned
        deny: {conditions: {all: [{key: "{{ request.object.metadata.name }}", operator: Equals, value: "{{ element }}"}]}}
- name: pattern-in-a-config-map
  context: [{name: settings, configMap: {name: settings, namespace: rules}}]
  validate: {pattern: {spec: {containers: [{image: "{{ settings.data.images }}", resources: {limits: {memory: "<={{ settings.data.memory }}"}}}]}}}
- name: look-up-with-a-default
  context:
    - name: tier
      apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/serviceaccounts/builder", jmesPath: "metadata.labels.tier || 'none'", default: none}
  validate: {deny: {conditions: {all: [{key: "{{ tier }}", operator: NotEquals, value: gold}]}}}
- name: look-up-by-label
  context:
    - {name: count, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/services?labelSelector=app=web,!old", jmesPath: "items | length(@)"}}
  validate: {deny: {conditions: {all: [{key: "{{ count }}", operator: LessThan, value: 1}]}}}
- name: global-context
  context: [{name: count, globalReference: {name: deployments, jmesPath: "length(@)"}}]
  validate: {deny: {conditions: {all: [{key: "{{ count }}", operator: GreaterThan, value: 3}]}}}
- name: null-without-backticks
  #= has(
  match: {any: [{resources: {kinds: [Service], operations: [CREATE]}}]}
  validate: {deny: {conditions: {all: [{key: "{{ request.object.spec.loadBalancerClass == null }}", operator: Equals, value: true}]}}}
- name: audited-precondition-that-may-fail
  #= a field that the preconditions read is missing
  preconditions: {all: [{key: "{{ request.object.metadata.labels.tier }}", operator: Equals, value: gold}]}
  validate: {pattern: {spec: {priorityClassName: high}}}
- name: enforced-with-old-violations
  validate: {failureAction: Enforce, pattern: {spec: {=(hostPID): false, containers: [{(name): "web*", ^(ports): [{containerPort: 80}]}]}}}
- name: overridden-action
  #= name: p-audited
  validate:
    failureAction: Enforce
    failureActionOverrides: [{action: Audit, namespaces: ["dev-*"]}]
    pattern: {metadata: {labels: {team: "?*"}}}
- name: every-subresource
  #= request.?subResource.orValue('') != ''
  match: {any: [{resources: {kinds: [Pod/*]}}]}
  validate: {deny: {}}
- name: protected-from-deletion
  #= pods/ephemeralcontainers
  match: {any: [{resources: {kinds: [Pod], namespaces: [prod], operations: [DELETE]}}]}
  exclude: {any: [{subjects: [{kind: Group, name: "system:masters"}, {kind: ServiceAccount, name: "*", namespace: kube-system}]}]}
  validate: {failureAction: Enforce, deny: {}}
- name: several-filters
  match:
    any:
      - resources: {kinds: [ConfigMap], names: ["app-*"], selector: {matchLabels: {"acme.io/*": "?*"}}}
      - resources: {kinds: [Secret, Namespace], annotations: {owner: "*"}, namespaceSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [dev]}]}}
  exclude: {all: [{resources: {namespaces: ["kube-*"]}}, {clusterRoles: [cluster-admin]}]}
  validate: {pattern: {metadata: {labels: {team: "?*"}}}}
- name: nested-loops
  #= variables.offender2.containerPort
  validate:
    message: "port {{ element.containerPort }} of {{ element0.name }}"
    foreach:
      - list: request.object.spec.containers
        foreach:
          - list: element.ports
            preconditions: {all: [{key: "{{ element0.name }}", operator: NotEquals, value: proxy}]}
            anyPattern: [{containerPort: ">1024"}, {name: "metrics"}]
- name: references
  validate: {pattern: {spec: {containers: [{resources: {requests: {memory: "$(<=./../../limits/memory)"}, limits: {memory: 2Gi}}}]}}}
- name: immutable-field
  #= int(oldObject.spec.replicas) * 2
  match: {any: [{resources: {kinds: [Deployment], operations: [UPDATE]}}]}
  validate:
    deny:
      conditions:
        any:
          - {key: "{{ request.object.spec.replicas }}", operator: GreaterThan, value: "{{ multiply(request.oldObject.spec.replicas, `2`) }}", message: too fast}
          - {key: "{{ request.object.spec.template.metadata.labels }}", operator: NotEquals, value: "{{ request.oldObject.spec.template.metadata.labels }}", message: relabelled}
- name: list-of-an-unknown-kind
  #= == list
  match: {any: [{resources: {kinds: [acme.io/v1/Firewall], operations: [CREATE]}}]}
  validate: {deny: {conditions: {all: [{key: "{{ request.object.spec.allowlist }}", operator: AnyIn, value: ["0.0.0.0/0"]}]}}}
- name: one-loop-for-alternatives
  #= !('a' in container.?args.orValue([])) && container.?args
  match: {any: [{resources: {kinds: [Pod], operations: [CREATE]}}]}
  validate:
    deny:
      conditions:
        any:
          - {key: "{{ request.object.spec.containers[].args[] }}", operator: AnyIn, value: [a]}
          - {key: "{{ request.object.spec.containers[].args[] }}", operator: AnyIn, value: ["b*"]}
- name: age
  #= > duration('720h')
  match: {any: [{resources: {kinds: [Secret], operations: [CREATE]}}]}
  preconditions: {all: [{key: "{{ time_diff('2024-01-01T00:00:00Z', request.object.metadata.annotations.until || '2031-01-01T00:00:00Z') }}", operator: GreaterThan, value: 720h}]}
  validate: {failureAction: Enforce, deny: {}}
- name: encoded-data
  match: {any: [{resources: {kinds: [ConfigMap], operations: [CREATE]}}]}
  validate:
    deny:
      conditions:
        any:
          - {key: "{{ parse_json(request.object.data.config || '{\"debug\":true}').debug || `false` }}", operator: Equals, value: true}
          - {key: "{{ sha256(request.object.metadata.name) }}", operator: Equals, value: "00*"}
- name: service-account
  match: {any: [{resources: {kinds: [Secret]}}]}
  validate: {deny: {conditions: {all: [{key: "{{ serviceAccountNamespace }}", operator: AnyNotIn, value: ["{{ request.namespace }}", ""]}]}}}
- name: pod-security-with-exclusions
  validate:
    podSecurity:
      level: restricted
      version: v1.29
      exclude:
        - {controlName: Capabilities, images: ["nginx*"], restrictedField: "spec.containers[*].securityContext.capabilities.add", values: [NET_ADMIN]}
        - {controlName: Host Namespaces}
- name: parameters
  #= variables.params != null
  match: {any: [{resources: {kinds: [Deployment], operations: [CREATE]}}]}
  validate:
    cel:
      paramKind: {apiVersion: v1, kind: ConfigMap}
      paramRef: {name: limits, namespace: rules, parameterNotFoundAction: Deny}
      expressions: [{expression: "object.spec.replicas < 3 || object.spec.replicas <= int(params.data.most)"}]
- name: all-labels-but-one
  #= listObjToMap
  match: {any: [{resources: {kinds: [Service], operations: [UPDATE]}}]}
  validate:
    deny:
      conditions:
        all:
          - key: "{{ merge(request.object.metadata.labels || `{}`, {free: null}) }}"
            operator: NotEquals
            value: "{{ merge(request.oldObject.metadata.labels || `{}`, {free: null}) }}"
- name: template-without-metadata
  #= !has(object.metadata) ||
  validate: {pattern: {=(metadata): {=(annotations): {X(debug): "null"}}}}
- name: function-without-counterpart
  #! jmespath-function
  validate:
    deny:
      conditions:
        all:
          - key: "{{ path_canonicalize(request.object.spec.containers[0].workingDir) }}" # here
            operator: Equals
            value: /
- name: position-in-a-loop
  #! jmespath
  validate:
    foreach:
      - list: request.object.spec.containers
        deny: {conditions: {all: [{key: "{{ elementIndex }}", operator: GreaterThan, value: 1}]}} # here
- name: size-pattern-in-a-config-map
  #! pattern
  context: [{name: settings, configMap: {name: settings, namespace: rules}}]
  validate:
    pattern: {spec: {containers: [{resources: {limits: {memory: "{{ settings.data.memory }}"}}}]}} # here
