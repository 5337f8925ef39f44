# Each language refuses the ConfigMap whose label "breaks" names it.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: classic}
spec:
  rules:
    - name: label
      match: {any: [{resources: {kinds: [ConfigMap]}}]}
      validate:
        failureAction: Enforce
        message: classic says no
        pattern: {metadata: {=(labels): {=(breaks): "!classic"}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: cel}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  validations:
    - {expression: "object.metadata.?labels.?breaks.orValue('') != 'cel'", message: cel says no}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: regolabel}
spec:
  crd:
    spec:
      names: {kind: RegoLabel}
      validation:
        openAPIV3Schema: {type: object, properties: {word: {type: string}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package regolabel
        violation[{"msg": sprintf("%s says no", [input.parameters.word])}] {
          input.review.object.metadata.labels.breaks == input.parameters.word
        }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: RegoLabel
metadata: {name: rego}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [ConfigMap]}]}
  parameters: {word: rego}
---
# In v1beta1 a schema need not give types.
apiVersion: templates.gatekeeper.sh/v1beta1
kind: ConstraintTemplate
metadata: {name: cellabel}
spec:
  crd:
    spec:
      names: {kind: CelLabel}
      validation:
        openAPIV3Schema: {properties: {word: {type: string}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      code:
        - engine: K8sNativeValidation
          source:
            validations:
              - {expression: "object.metadata.?labels.?breaks.orValue('') != variables.params.word", message: template says no}
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: CelLabel
metadata: {name: template}
spec:
  match: {kinds: [{apiGroups: [""], kinds: [ConfigMap]}]}
  parameters: {word: template}
