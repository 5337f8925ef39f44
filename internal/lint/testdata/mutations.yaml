apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: gold}
spec:
  rules:
    - name: label
      match: {any: [{resources: {kinds: [Service], namespaces: [shop]}}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {tier: gold}}}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata: {name: other-label}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [Service]}]}
  location: metadata.labels.team
  parameters: {assign: {value: shop}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: silver}
spec:
  rules:
    - name: label # want mutation-conflict
      match: {any: [{resources: {kinds: [Service], namespaces: ["s*"]}}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {tier: silver}}}}
---
# Neither another namespace nor a default that the others overwrite is a conflict.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: unrivalled}
spec:
  rules:
    - name: elsewhere
      match: {any: [{resources: {kinds: [Service], namespaces: [other]}}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {tier: bronze}}}}
    - name: default
      match: {any: [{resources: {kinds: [Service]}}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {+(tier): none}}}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata: {name: add-flag}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  location: "spec.containers[name: *].args"
  parameters: {operation: merge, values: {fromList: [--verbose]}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata: {name: drop-flag}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  location: "spec.containers[name: *].args" # want mutation-conflict
  parameters: {operation: prune, values: {fromList: [--verbose]}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: mirror}
spec:
  rules:
    - name: prefix # want never-settles
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        foreach:
          - list: request.object.spec.containers
            patchStrategicMerge: {spec: {containers: [{name: "{{ element.name }}", image: "mirror.example.com/{{ element.image }}"}]}}
    - name: only-once
      match: {any: [{resources: {kinds: [ConfigMap], operations: [CREATE]}}]}
      mutate: {patchesJson6902: '- {op: add, path: /metadata/finalizers/-1, value: example.com/keep}'}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata: {name: typo}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{spec: Object.spec{replica: 2}}" # want unknown-field
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata: {name: typo}
spec: {policyName: typo}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: lists}
spec:
  rules:
    - name: merged
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchStrategicMerge:
          spec:
            tolerations: [{key: team, operator: Exists}] # want mutation-quirk
            containers:
              - {name: proxy, workingDir: /} # want mutation-quirk
              - {(name): web, +(envFrom): [{secretRef: {name: web}}]}
              - {name: logs, image: logs}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: creates}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  location: "spec.containers[name: agent].tty" # want mutation-quirk
  parameters: {assign: {value: true}}
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: chooses}
spec:
  applyTo: [{groups: [""], versions: [v1], kinds: [Pod]}]
  location: "spec.containers[name: shell].tty"
  parameters: {assign: {value: true}, pathTests: [{subPath: "spec.containers[name: shell]", condition: MustExist}]}
---
apiVersion: policies.kyverno.io/v1
kind: MutatingPolicy
metadata: {name: for-pods}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: "[JSONPatch{op: 'add', path: '/spec/hostUsers', value: false}]" # want autogen-quirk
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{spec: Object.spec{nodeSelector: {'pool': 'shop'}}}" # want mutation-quirk
