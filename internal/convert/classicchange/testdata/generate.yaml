apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: generate
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: data
      match: {any: [{resources: {kinds: [Namespace]}}]}
      generate:
        apiVersion: v1
        kind: ConfigMap
        name: welcome
        namespace: "{{ request.object.metadata.name }}"
        synchronize: true
        generateExisting: true
        data:
          data: {greeting: "hello {{ request.object.metadata.name }}"}
    - name: clone
      match: {any: [{resources: {kinds: [Namespace]}}]}
      generate:
        apiVersion: v1
        kind: Secret
        name: pull
        namespace: "{{ request.object.metadata.name }}"
        clone: {namespace: vault, name: master}
    - name: clone-list
      match: {any: [{resources: {kinds: [Namespace]}}]}
      generate:
        namespace: "{{ request.object.metadata.name }}"
        synchronize: true
        cloneList:
          namespace: vault
          kinds: [v1/ConfigMap]
          selector: {matchLabels: {shared: "true"}}
    - name: each
      match: {any: [{resources: {kinds: [Service]}}]}
      generate:
        synchronize: true
        foreach:
          - list: request.object.spec.ports || `[]`
            apiVersion: v1
            kind: ConfigMap
            name: "port-{{ elementIndex }}"
            namespace: "{{ request.namespace }}"
            data:
              data: {port: "number {{ element.port }}"}
