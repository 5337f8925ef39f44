apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: hostnamespaces
spec:
  crd:
    spec:
      names:
        kind: HostNamespaces
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package hostnamespaces

      import rego.v1

      violation contains {"msg": "Pods must not share the host's namespaces."} if {
        some field in ["hostPID", "hostIPC", "hostNetwork"]
        input.review.object.spec[field]
      }
    code:
    - engine: K8sNativeValidation
      source:
        variables:
        - name: spec
          expression: variables.anyObject.spec
        validations:
        - expression: "!variables.spec.?hostPID.orValue(false) && !variables.spec.?hostIPC.orValue(false) && !variables.spec.?hostNetwork.orValue(false)"
          message: Pods must not share the host's namespaces.
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: HostNamespaces
metadata:
  name: host-namespaces
spec:
  match:
    kinds:
    - {apiGroups: [""], kinds: [Pod]}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: hostpath
spec:
  crd:
    spec:
      names:
        kind: HostPath
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package hostpath

      import rego.v1

      violation contains {"msg": "Pods must not mount paths of the host."} if {
        input.review.object.spec.volumes[_].hostPath
      }
    code:
    - engine: K8sNativeValidation
      source:
        variables:
        - name: spec
          expression: variables.anyObject.spec
        validations:
        - expression: "variables.spec.?volumes.orValue([]).all(v, !has(v.hostPath))"
          message: Pods must not mount paths of the host.
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: HostPath
metadata:
  name: host-path
spec:
  match:
    kinds:
    - {apiGroups: [""], kinds: [Pod]}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: registry
spec:
  crd:
    spec:
      names:
        kind: Registry
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package registry

      import rego.v1

      containers contains c if {
        some field in ["containers", "initContainers"]
        some c in input.review.object.spec[field]
      }

      violation contains {"msg": "Images must come from registry.example.com."} if {
        some c in containers
        not startswith(c.image, "registry.example.com/")
      }
    code:
    - engine: K8sNativeValidation
      source:
        variables:
        - name: containers
          expression: variables.anyObject.spec.containers + variables.anyObject.spec.?initContainers.orValue([])
        validations:
        - expression: "variables.containers.all(c, c.image.startsWith('registry.example.com/'))"
          message: Images must come from registry.example.com.
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Registry
metadata:
  name: registry
spec:
  match:
    kinds:
    - {apiGroups: [""], kinds: [Pod]}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: memorylimit
spec:
  crd:
    spec:
      names:
        kind: MemoryLimit
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package memorylimit

      import rego.v1

      containers contains c if {
        some field in ["containers", "initContainers"]
        some c in input.review.object.spec[field]
      }

      violation contains {"msg": "Containers need a memory limit."} if {
        some c in containers
        not c.resources.limits.memory
      }
    code:
    - engine: K8sNativeValidation
      source:
        variables:
        - name: containers
          expression: variables.anyObject.spec.containers + variables.anyObject.spec.?initContainers.orValue([])
        validations:
        - expression: "variables.containers.all(c, c.?resources.?limits.?memory.hasValue())"
          message: Containers need a memory limit.
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: MemoryLimit
metadata:
  name: memory-limit
spec:
  match:
    kinds:
    - {apiGroups: [""], kinds: [Pod]}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: escalation
spec:
  crd:
    spec:
      names:
        kind: Escalation
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package escalation

      import rego.v1

      containers contains c if {
        some field in ["containers", "initContainers"]
        some c in input.review.object.spec[field]
      }

      violation contains {"msg": "Containers must set allowPrivilegeEscalation to false."} if {
        some c in containers
        not c.securityContext.allowPrivilegeEscalation == false
      }
    code:
    - engine: K8sNativeValidation
      source:
        variables:
        - name: containers
          expression: variables.anyObject.spec.containers + variables.anyObject.spec.?initContainers.orValue([])
        validations:
        - expression: "variables.containers.all(c, !c.?securityContext.?allowPrivilegeEscalation.orValue(true))"
          message: Containers must set allowPrivilegeEscalation to false.
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Escalation
metadata:
  name: escalation
spec:
  match:
    kinds:
    - {apiGroups: [""], kinds: [Pod]}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: dropcapabilities
spec:
  crd:
    spec:
      names:
        kind: DropCapabilities
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package dropcapabilities

      import rego.v1

      containers contains c if {
        some field in ["containers", "initContainers"]
        some c in input.review.object.spec[field]
      }

      violation contains {"msg": "Containers must drop all capabilities."} if {
        some c in containers
        not "ALL" in object.get(c, ["securityContext", "capabilities", "drop"], [])
      }
    code:
    - engine: K8sNativeValidation
      source:
        variables:
        - name: containers
          expression: variables.anyObject.spec.containers + variables.anyObject.spec.?initContainers.orValue([])
        validations:
        - expression: "variables.containers.all(c, 'ALL' in c.?securityContext.?capabilities.?drop.orValue([]))"
          message: Containers must drop all capabilities.
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: DropCapabilities
metadata:
  name: drop-capabilities
spec:
  match:
    kinds:
    - {apiGroups: [""], kinds: [Pod]}
