apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: new-namespaces}
spec:
  rules:
    - name: made-up-name
      match: {any: [{resources: {kinds: [Namespace], names: [many-*]}}]}
      context: [{name: gate, apiCall: {service: {url: GATE}}}]
      generate:
        apiVersion: v1
        kind: ConfigMap
        namespace: "{{ request.object.metadata.name }}"
        name: "new-{{ random('[a-z]{8}') }}"
        data: {metadata: {labels: {case: new}}, data: {value: "{{ gate }}"}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: farewell}
spec:
  background: false
  rules:
    - name: who
      match: {any: [{resources: {kinds: [ConfigMap], names: [leaving], operations: [DELETE]}}]}
      context: [{name: gate, apiCall: {service: {url: GATE}}}]
      generate:
        apiVersion: v1
        kind: ConfigMap
        namespace: shop
        name: farewell
        data: {data: {value: "{{ gate }} {{ request.userInfo.username }} {{ request.oldObject.data.value }}"}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: all-namespaces}
spec:
  rules:
    - name: fixed-name
      match: {any: [{resources: {kinds: [Namespace], names: [many-*]}}]}
      context: [{name: gate, apiCall: {service: {url: GATE}}}]
      generate:
        generateExisting: true
        apiVersion: v1
        kind: ConfigMap
        namespace: "{{ request.object.metadata.name }}"
        name: all
        data: {metadata: {labels: {case: all}}, data: {value: "{{ gate }}"}}
