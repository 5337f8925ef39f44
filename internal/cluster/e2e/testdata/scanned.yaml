# One policy in each language that objects to a ConfigMap in shop whose label "breaks" is "yes". None denies.
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: classic
  annotations: {policies.kyverno.io/severity: high, policies.kyverno.io/category: Samples}
spec:
  rules:
    - name: unbroken
      match: {any: [{resources: {kinds: [ConfigMap], namespaces: [shop]}}]}
      reportProperties: {object: "{{ request.object.metadata.name }}"}
      validate: {failureAction: Audit, message: it breaks, pattern: {metadata: {labels: {breaks: "!yes"}}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: cel}
spec:
  validationActions: [Audit]
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  validations: [{expression: "object.metadata.labels.breaks != 'yes'", message: it breaks}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: parameters, namespace: other}
data: {forbidden: "yes"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: native}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}]
  validations: [{expression: object.metadata.labels.breaks != params.data.forbidden, message: it breaks}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: in-shop}
spec:
  policyName: native
  validationActions: [Audit]
  paramRef: {name: parameters, namespace: other, parameterNotFoundAction: Allow}
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata: {name: unbroken}
spec:
  crd: {spec: {names: {kind: Unbroken}}}
  targets:
    - target: admission.k8s.gatekeeper.sh
      rego: |
        package unbroken
        violation[{"msg": "it breaks"}] { input.review.object.metadata.labels.breaks == "yes" }
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Unbroken
metadata: {name: rego}
spec:
  enforcementAction: dryrun
  match: {namespaces: [shop], kinds: [{apiGroups: [""], kinds: [ConfigMap]}]}
