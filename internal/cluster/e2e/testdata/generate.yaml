# The control plane has no controller manager, so nothing is aggregated.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: background}
rules:
  - apiGroups: ["", apps]
    resources: [secrets, serviceaccounts, deployments, deployments/scale]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: background}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: background}
subjects:
  - {kind: ServiceAccount, namespace: sanmon, name: sanmon-generate}
  - {kind: ServiceAccount, namespace: sanmon, name: sanmon-mutate-existing}
---
# It fails open, so it is asked in another call than the one in which requests are kept.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: reject}
spec:
  background: false
  webhookConfiguration: {failurePolicy: Ignore}
  rules:
    - name: reject
      match: {any: [{resources: {kinds: [ConfigMap, Secret], selector: {matchLabels: {reject: "yes"}}}}]}
      validate: {failureAction: Enforce, allowExistingViolations: false, message: rejected, deny: {}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: copy}
spec:
  rules:
    - name: copy
      match: {any: [{resources: {kinds: [ServiceAccount], selector: {matchLabels: {case: copy}}}}]}
      generate:
        apiVersion: v1
        kind: ConfigMap
        namespace: "{{ request.namespace }}"
        name: "{{ request.object.metadata.name }}"
        synchronize: true
        clone: {namespace: other, name: source}
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: applied}
spec:
  useServerSideApply: true
  evaluation: {synchronize: {enabled: true}}
  matchConstraints:
    objectSelector: {matchLabels: {case: applied}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [serviceaccounts]}]
  generate:
    - template:
        interpolate: cel
        value: |
          apiVersion: v1
          kind: ConfigMap
          metadata:
            namespace: shop
            name: (( object.metadata.name ))
          data:
            value: applied
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: receipt}
spec:
  background: false
  rules:
    - name: receipt
      match: {any: [{resources: {kinds: [ConfigMap, Secret], operations: [CREATE, UPDATE, DELETE], selector: {matchLabels: {case: receipt}}}}]}
      generate:
        apiVersion: v1
        kind: ConfigMap
        namespace: shop
        name: "receipt-{{ random('[a-z]{8}') }}"
        data:
          metadata: {labels: {case: receipts}}
          data: {value: "{{ request.operation }} {{ request.object.metadata.name }} {{ request.object.metadata.labels.step || '-' }}"}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: append}
spec:
  rules:
    - name: append
      match: {any: [{resources: {kinds: [ConfigMap], selector: {matchLabels: {case: append}}}}]}
      mutate:
        targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop, name: log}]
        patchStrategicMerge:
          data: {value: "{{ target.data.value }}{{ request.object.data.value }}"}
    - name: rotated
      match: {any: [{resources: {kinds: [Secret], names: [key], operations: [UPDATE], selector: {matchLabels: {case: rotated}}}}]}
      preconditions: {all: [{key: "{{ request.object.data }}", operator: NotEquals, value: "{{ request.oldObject.data }}"}]}
      mutate:
        targets: [{apiVersion: v1, kind: ConfigMap, namespace: shop, name: rotations}]
        patchStrategicMerge:
          data: {value: "{{ target.data.value }} {{ base64_decode(request.object.data.password) }}"}
