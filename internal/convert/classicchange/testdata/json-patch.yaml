apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: json-patch
  annotations: {pod-policies.kyverno.io/autogen-controllers: none}
spec:
  rules:
    - name: patch
      match: {any: [{resources: {kinds: [Pod]}}]}
      mutate:
        patchesJson6902: |-
          - {op: add, path: /spec/securityContext/sysctls/-, value: {name: net.core.somaxconn, value: "512"}}
          - {op: add, path: /spec/securityContext/runAsNonRoot, value: yes}
          - {op: remove, path: /metadata/labels/shop.example~1draft}
          - {op: add, path: /spec/containers/0/args/0, value: "--namespace={{ request.namespace }}"}
