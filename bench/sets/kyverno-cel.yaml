apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: host-namespaces
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
  - name: spec
    expression: object.spec
  validations:
  - expression: "!variables.spec.?hostPID.orValue(false) && !variables.spec.?hostIPC.orValue(false) && !variables.spec.?hostNetwork.orValue(false)"
    message: Pods must not share the host's namespaces.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: host-path
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
  - name: spec
    expression: object.spec
  validations:
  - expression: "variables.spec.?volumes.orValue([]).all(v, !has(v.hostPath))"
    message: Pods must not mount paths of the host.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: registry
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
  - name: containers
    expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
  - expression: "variables.containers.all(c, c.image.startsWith('registry.example.com/'))"
    message: Images must come from registry.example.com.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: memory-limit
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
  - name: containers
    expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
  - expression: "variables.containers.all(c, c.?resources.?limits.?memory.hasValue())"
    message: Containers need a memory limit.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: escalation
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
  - name: containers
    expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
  - expression: "variables.containers.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(true))"
    message: Containers must set allowPrivilegeEscalation to false.
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata:
  name: drop-capabilities
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
  variables:
  - name: containers
    expression: object.spec.containers + object.spec.?initContainers.orValue([])
  validations:
  - expression: "variables.containers.all(c, 'ALL' in c.?securityContext.?capabilities.?drop.orValue([]))"
    message: Containers must drop all capabilities.
