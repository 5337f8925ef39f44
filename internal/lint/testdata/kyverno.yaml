apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: kinds}
spec:
  rules:
    - name: names
      match:
        any:
          - resources:
              kinds:
                - Deploymnet # want unknown-kind
                - pods # want unknown-kind
                - apps/Deployment # want unknown-kind
                - batch/v1/StatefulSet # want unknown-kind
                - apps/v2/DaemonSet # want unknown-kind
                - batch/v1beta1/CronJob # want deprecated
                - PodSecurityPolicy # want deprecated
                - Route
                - example.com/v1/Widget
                - Pod/exec
      validate: {deny: {}}
    - name: everything
      match:
        any:
          - resources:
              kinds: ["*"] # want wildcard-match
      validate:
        pattern:
          metadata:
            lables: {team: "?*"} # want unknown-field
          spec: {anything: "?*"}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: fields}
spec:
  validationFailureAction: Enforce
  failurePolicy: Ignore # want fail-open
  rules:
    - name: too-high
      match: {any: [{resources: {kinds: [Deployment]}}]}
      validate:
        pattern:
          spec:
            containers: [{name: "?*"}] # want unknown-field
    - name: loop
      match: {any: [{resources: {kinds: [Pod], operations: [CREATE]}}]}
      validate:
        foreach:
          - list: request.object.spec.containers
            pattern:
              =(securityContext): # want init-containers
                =(priviledged): false # want unknown-field
          - list: request.object.spec.volumes
            deny:
              conditions:
                - key: "{{ element.hostPth || '' }}" # want unknown-field
                  operator: NotEquals
                  value: ""
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: idle}
spec:
  rules:
    - name: excluded
      match: {any: [{resources: {kinds: [Service], namespaces: [shop]}}]}
      exclude:
        any:
          - resources: {kinds: [Service]} # want never-matches
          - resources: {namespaces: [other]}
      validate: {deny: {}}
    - name: both-kinds
      match:
        all:
          - resources: {kinds: [Service]}
          - resources: {kinds: [Secret]} # want never-matches
      validate: {deny: {}}
    - name: selectors
      match:
        any:
          - resources:
              kinds: [Service]
              selector: # want never-matches
                matchLabels: {tier: gold}
                matchExpressions: [{key: tier, operator: In, values: [silver]}]
          - resources:
              kinds: [ClusterRole]
              namespaces: [shop] # want never-matches
          - resources:
              kinds: [Namespace]
              namespaceSelector: {matchLabels: {tier: gold}} # want match-quirk
      validate: {deny: {}}
    - name: on-delete
      match: {any: [{resources: {kinds: [Service], operations: [DELETE]}}]} # want never-matches
      validate: {pattern: {metadata: {labels: {keep: "no"}}}}
    - name: other-operation
      match: {any: [{resources: {kinds: [Service], operations: [CREATE]}}]}
      preconditions: # want never-matches
        all: [{key: "{{ request.operation }}", operator: Equals, value: UPDATE}]
      validate: {deny: {}}
    - name: only-anchors
      match: {any: [{resources: {kinds: [Service]}}]}
      validate:
        pattern: {spec: {(type): NodePort}} # want never-fails
    - name: either
      match: {any: [{resources: {kinds: [Service]}}]}
      validate:
        pattern:
          spec:
            type: "!NodePort | !LoadBalancer" # want never-fails
    - name: empty-any
      match: {any: [{resources: {kinds: [Service]}}]}
      validate:
        deny:
          conditions: {any: []} # want never-fails
---
apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: confined, namespace: shop}
spec:
  rules:
    - name: elsewhere
      match:
        any:
          - resources:
              kinds: [Service]
              namespaces: [other] # want never-matches
      validate: {deny: {}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: quirks}
spec:
  rules:
    - name: patterns # want autogen-quirk
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        pattern:
          metadata:
            annotations:
              example.com/*: safe # want pattern-quirk
          spec:
            X(hostNetwork): true # want pattern-quirk
            activeDeadlineSeconds: "<600" # want pattern-quirk
            =(terminationGracePeriodSeconds): "<60"
            ^(tolerations): [{key: team}] # want pattern-quirk
            imagePullSecrets:
              - name: one
              - name: two # want pattern-quirk
    - name: conditions
      match: {any: [{resources: {kinds: [Service], names: [web]}}]}
      validate:
        deny:
          conditions:
            any:
              - key: "{{ request.object.metadata.labels.team }}" # want condition-quirk
                operator: Equals
                value: none
              - key: "{{ request.object.metadata.annotations.tier || '' }}" # want condition-quirk
                operator: AnyNotIn
                value: [gold]
              - key: "{{ request.object.spec.externalIPs || `[]` }}"
                operator: AnyIn
                value: ["*"] # want condition-quirk
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: moved}
spec:
  rules:
    - name: not-default
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: "{{ request.object.metadata.name }} is in the default namespace"
        deny:
          conditions:
            - key: "{{ request.object.metadata.namespace }}" # want autogen-quirk
              operator: Equals
              value: default
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: powers}
spec:
  rules:
    - name: subjects
      match: {any: [{resources: {kinds: [RoleBinding], operations: [CREATE]}}]}
      mutate: # want privileged-write
        patchesJson6902: '- {op: add, path: /subjects/-, value: {kind: Group, name: admins}}'
    - name: account
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          spec:
            serviceAccountName: builder # want privileged-write
    - name: hooks
      match: {any: [{resources: {kinds: [ConfigMap]}}]}
      mutate: # want privileged-write
        targets: [{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, name: gate}]
        patchStrategicMerge: {webhooks: [{name: gate.example.com, failurePolicy: Ignore}]}
    - name: role
      match: {any: [{resources: {kinds: [Namespace]}}]}
      generate:
        apiVersion: rbac.authorization.k8s.io/v1
        kind: Role # want privileged-write
        name: reader
        namespace: "{{ request.object.metadata.name }}"
        data:
          rulez: [] # want unknown-field
    - name: secret
      match: {any: [{resources: {kinds: [Namespace]}}]}
      generate:
        apiVersion: v1
        kind: Secret # want secret-sync
        name: registry
        namespace: "{{ request.object.metadata.name }}"
        synchronize: true
        clone: {namespace: platform, name: registry}
---
apiVersion: kyverno.io/v2beta1 # want deprecated
kind: PolicyException
metadata: {name: orphan, namespace: shop}
spec:
  exceptions: [{policyName: absent, ruleNames: ["*"]}] # want load-warning
  match: {any: [{resources: {kinds: [Pod]}}]}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: silenced
  annotations:
    sanmon.dev/lint-ignore: wildcard-match, load-error, fail-opn # want load-warning
spec:
  rules:
    - name: everything
      match: {any: [{resources: {kinds: ["*"]}}]}
      validate:
        deny: {}
        mesage: silenced in vain # want load-error
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: missing-keys
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: anchors
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        pattern:
          metadata:
            (name): "!debug-*"
            labels:
              <(tier): gold # want pattern-quirk
              (exempt): "!true" # want pattern-quirk
              team: "?*"
          spec:
            priority: 0-100 # want pattern-quirk
            activeDeadlineSeconds: 1-100
    - name: queries
      match: {any: [{resources: {kinds: [Pod], selector: {matchLabels: {asked: "*"}}}}]}
      context:
        - {name: team, variable: {jmesPath: request.object.metadata.labels.team}} # want condition-quirk
        - {name: tier, variable: {jmesPath: request.object.metadata.labels.tier, default: none}}
      validate:
        foreach:
          - list: request.object.spec.[initContainers, containers][]
            preconditions:
              - {key: "{{ element.securityContext.runAsNonRoot }}", operator: NotEquals, value: true} # want condition-quirk
              - {key: "{{ element.securityContext.privileged }}", operator: Equals, value: true}
            deny:
              conditions:
                - {key: "{{ team }}", operator: Equals, value: "{{ request.object.metadata.labels.owner }}"} # want condition-quirk
                - {key: "{{ tier }}", operator: Equals, value: "{{ request.object.metadata.labels.asked }}"}
    - name: verbs
      match: {any: [{resources: {kinds: [Role]}}]}
      validate:
        deny:
          conditions:
            - {key: "{{ request.object.rules[].verbs[] }}", operator: AnyNotIn, value: [get, list]} # want condition-quirk
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: requests}
spec:
  validationFailureAction: Enforce
  validationFailureActionOverrides:
    - {action: Enforce, namespaces: [team-a]}
    - {action: Audit, namespaces: ["team-*"]}
    - {action: Enforce, namespaces: [team-b]} # want never-matches
  rules:
    - name: undeletable
      match: {any: [{resources: {kinds: [Service]}}]} # want match-quirk
      validate: {deny: {conditions: [{key: "{{ request.object.spec.type }}", operator: Equals, value: NodePort}]}}
    - name: deletable
      match: {any: [{resources: {kinds: [Service], operations: [CREATE, UPDATE]}}]}
      validate: {deny: {conditions: [{key: "{{ request.object.spec.type }}", operator: Equals, value: NodePort}]}}
    - name: scaled-round
      match: {any: [{resources: {kinds: [Deployment]}}]}
      validate: {pattern: {spec: {replicas: ">1"}}} # want match-quirk
    - name: not-excluded
      match: {any: [{resources: {kinds: [Namespace]}}]}
      exclude: {any: [{resources: {namespaceSelector: {matchLabels: {tier: gold}}}}]} # want match-quirk
      validate: {deny: {}}
    - name: not-default
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        pattern: {metadata: {namespace: "!default"}} # want autogen-quirk
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: partial, namespace: shop}
spec:
  exceptions:
    - {policyName: requests, ruleNames: [not-default]} # want autogen-quirk
    - {policyName: requests, ruleNames: [not-default, autogen-not-default]}
    - {policyName: requests, ruleNames: [undeletible]} # want unbound
  match:
    any:
      - resources:
          kinds: [Pod, Deployment]
          operations: [UPDATE] # want match-quirk
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: digests}
spec:
  rules:
    - name: pinned
      match: {any: [{resources: {kinds: [Pod]}}]}
      verifyImages:
        - {imageReferences: ["a/*"], required: false} # want image-quirk
        - {imageReferences: ["b/*"], mutateDigest: false} # want image-quirk
        - {imageReferences: ["c/*"], mutateDigest: false, required: false}
