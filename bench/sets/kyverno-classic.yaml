apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: host-namespaces
spec:
  rules:
    - name: host-namespaces
      match:
        any:
        - resources:
            kinds: [Pod]
      validate:
        failureAction: Enforce
        message: Pods must not share the host's namespaces.
        pattern:
          spec:
            =(hostPID): "false"
            =(hostIPC): "false"
            =(hostNetwork): "false"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: host-path
spec:
  rules:
    - name: host-path
      match:
        any:
        - resources:
            kinds: [Pod]
      validate:
        failureAction: Enforce
        message: Pods must not mount paths of the host.
        pattern:
          spec:
            =(volumes):
            - X(hostPath): "null"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: registry
spec:
  rules:
    - name: registry
      match:
        any:
        - resources:
            kinds: [Pod]
      validate:
        failureAction: Enforce
        message: Images must come from registry.example.com.
        pattern:
          spec:
            containers:
            - image: registry.example.com/*
            =(initContainers):
            - image: registry.example.com/*
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: memory-limit
spec:
  rules:
    - name: memory-limit
      match:
        any:
        - resources:
            kinds: [Pod]
      validate:
        failureAction: Enforce
        message: Containers need a memory limit.
        pattern:
          spec:
            containers:
            - resources:
                limits:
                  memory: "?*"
            =(initContainers):
            - resources:
                limits:
                  memory: "?*"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: escalation
spec:
  rules:
    - name: escalation
      match:
        any:
        - resources:
            kinds: [Pod]
      validate:
        failureAction: Enforce
        message: Containers must set allowPrivilegeEscalation to false.
        pattern:
          spec:
            containers:
            - securityContext:
                allowPrivilegeEscalation: "false"
            =(initContainers):
            - securityContext:
                allowPrivilegeEscalation: "false"
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: drop-capabilities
spec:
  rules:
    - name: drop-capabilities
      match:
        any:
        - resources:
            kinds: [Pod]
      validate:
        failureAction: Enforce
        message: Containers must drop all capabilities.
        foreach:
        - list: request.object.spec.[initContainers, containers][]
          deny:
            conditions:
              all:
              - key: ALL
                operator: AnyNotIn
                value: "{{ element.securityContext.capabilities.drop || `[]` }}"
