apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: slips}
spec:
  failurePolicy: Ignore # want fail-open
  rules:
    - name: no-exec
      match:
        any:
          - resources:
              kinds: [Pod/exec]
              operations: [CREATE] # want never-matches
      validate:
        failureActionOverrides: [{action: Enforce, namespaces: [production]}]
        deny: {}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: misspelt}
spec:
  rules:
    - name: no-host-network
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        deny:
          conditions:
            - {key: "{{ request.objcet.spec.hostNetwork || `false` }}", operator: Equals, value: true} # want unknown-field
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: no-attach}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/attach]} # want never-matches
  validations: [{expression: "request.namespace == 'lab'"}]
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: ceiling}
spec:
  crd: {spec: {names: {kind: Ceiling}, validation: {openAPIV3Schema: {type: object, properties: {max: {type: integer}}}}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package ceiling
        # Later also initContainers.
        violation[{"msg": "privileged"}] { input.review.object.spec.containers[_].securityContext.privileged } # want init-containers
        violation[{"msg": "too high"}] { exceeds(input.review.object.spec.priority) }
        exceeds(x) { x > input.parameters.max } # want missing-parameter
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Ceiling
metadata: {name: ceiling}
spec: {match: {kinds: [{apiGroups: [""], kinds: [Pod]}]}, parameters: {max: 9}}
