apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: pods}
spec:
  crd:
    spec:
      names: {kind: Pods}
      validation:
        openAPIV3Schema:
          type: object
          required: [ports]
          properties:
            registry: {type: string}
            labels: {type: array, items: {type: string}}
            ports: {type: integer}
            most: {type: integer, default: 3}
            strict: {type: boolean}
            exempt: {type: array, items: {type: string}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package pods

        containers[c] { c := input.review.object.spec.containers[_] }

        exempt(c) { c.name == input.parameters.exempt[_] }

        violation[{"msg": "registry"}] {
          c := containers[_]
          not exempt(c)
          not startswith(c.image, input.parameters.registry) # want missing-parameter init-containers
        }

        violation[{"msg": "labels"}] {
          required := {label | label := input.parameters.labels[_]} # want missing-parameter
          missing := required - {label | input.review.object.metadata.labels[label]}
          count(missing) > 0
        }

        violation[{"msg": "made sure of"}] {
          input.parameters.strict
          count(containers) > input.parameters.most + input.parameters.ports
        }

        violation[{"msg": "typos"}] {
          containers[c]
          c.imagePullPolcy == "Never" # want unknown-field
          input.request.name == "x" # want unknown-field
          not input.parameters.exmpt # want unknown-field
        }

        violation[{"message": "unseen"}] { input.review.object.spec.hostPID } # want never-fails

        violation[{"msg": "team"}] {
          input.review.operation == "CREATE" # want rego-quirk
          not startswith(input.review.object.metadata.labels.team, "t") # want rego-quirk
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Pods
metadata: {name: pods}
spec:
  match:
    kinds: [{apiGroups: [""], kinds: [Pod]}]
    namespaces: [shop]
    excludedNamespaces: ["s*"] # want never-matches
  parameters: {registry: example.com/, labels: [team], ports: 1}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: hosts}
spec:
  crd: {spec: {names: {kind: Hosts}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: Rego
          source:
            rego: |
              package hosts

              violation[{"msg": "host"}] { input.review.object.spec.hostNetwork } # want unknown-field

              violation[{"msg": "owner"}] { input.review.object.metadata.labels.owner == "" } # want rego-quirk
        - engine: K8sNativeValidation
          source:
            failurePolicy: Ignore # want fail-open
            validations:
              - expression: variables.anyObject.spec.replicas < variables.params.most # want cel-quirk match-quirk
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Hosts
metadata: {name: hosts}
spec:
  match:
    kinds: [{apiGroups: ["", apps], kinds: [Deployment, PersistentVolume]}]
    namespaces: [shop] # want match-quirk
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Host # want unbound
metadata: {name: stray}
spec: {} # want wildcard-match
---
apiVersion: templates.gatekeeper.sh/v1 # want unbound
kind: ConstraintTemplate
metadata: {name: lone}
spec:
  crd: {spec: {names: {kind: Lone}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package lone

        violation[{"msg": "off"}] {
          false # want never-fails
        }
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata: {name: role}
spec:
  applyTo: [{groups: [rbac.authorization.k8s.io], versions: [v1], kinds: [RoleBinding]}]
  match:
    kinds: [{apiGroups: [""], kinds: [Deployment]}] # want never-matches unknown-kind
  location: roleRef.nmae # want privileged-write unknown-field
  parameters: {assign: {value: admin}}
---
apiVersion: config.gatekeeper.sh/v1alpha1
kind: Config
metadata: {name: config, namespace: gatekeeper-system}
spec:
  sync:
    syncOnly:
      - {group: "", version: v1, kind: Secret} # want secret-sync
      - {group: "", version: v1, kind: Service}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: lookups}
spec:
  crd: {spec: {names: {kind: Lookups}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      operations: [CREATE, DELETE]
      code:
        - engine: Rego
          source:
            rego: |
              package lookups

              violation[{"msg": "taken"}] {
                data.inventory.namespaces[_].v1.Service[_] # want rego-quirk
                data.inventory.namespace[_].apps.v1.Deployment[_] # want rego-quirk
                data.inventory.namespace[_].v1.Deployment[_] # want rego-quirk
                data.inventory.cluster.v1.Service[_] # want rego-quirk
                data.inventory.namespace[_]["apps/v1"].Deployment[_]
                data.inventory.cluster[_].Widget[_]
              }

              violation[{"msg": "connect"}] { input.review.operation == "CONNECT" } # want rego-quirk

              violation[{"msg": "delete"}] { input.review.operation == "DELETE" }

              violation[{"msg": "large"}] { to_number(input.review.object.spec.resources.requests.storage) > 9 } # want rego-quirk
        - engine: K8sNativeValidation
          source:
            validations:
              - expression: object.metadata.name != 'kept' # want cel-quirk
              - expression: authorizer.group('').resource('pods').check('get').allowed() # want load-warning
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Lookups
metadata: {name: lookups}
spec:
  match:
    kinds: [{apiGroups: [""], kinds: [PersistentVolumeClaim]}]
    source: Generated # want never-matches
