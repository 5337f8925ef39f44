apiVersion: admissionregistration.k8s.io/v1 # want unbound
kind: ValidatingAdmissionPolicy
metadata: {name: lone}
spec:
  failurePolicy: Ignore # want fail-open
  matchConstraints:
    resourceRules:
      - {apiGroups: ["*"], apiVersions: ["*"], operations: [CREATE], resources: ["*"]} # want wildcard-match
  matchConditions:
    - {name: never, expression: "request.operation == 'CREATE' && request.operation == 'UPDATE'"} # want never-matches
    - {name: tier, expression: "namespaceObject.metadata.name == 'shop'"} # want cel-quirk
  validations:
    - expression: object.metadata.name != 'a' || object.metadata.name != 'b' # want never-fails
    - expression: size(object.metadata.name) >= 0 # want never-fails
    - expression: object.metadata.name != 'a' && object.metadata.name != 'b'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: images}
spec:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]
  variables:
    - {name: pod, expression: "object.kind == 'Pod' ? object.spec : object.spec.template.spec"}
  validations:
    - expression: variables.pod.containers.all(c, c.image.startsWith(params.data.registry)) # want init-containers
    - expression: variables.pod.containers.all(c, !has(c.livenesProbe)) # want unknown-field
    - expression: variables.pod.containers.all(c, !('--debug' in c.args))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: shadow}
spec:
  policyName: images
  validationActions: [Audit, Warn]
  paramRef:
    name: registry
    parameterNotFoundAction: Deny # want shadow-denies
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: optional}
spec:
  policyName: images
  validationActions: [Deny]
  paramRef:
    name: registry
    parameterNotFoundAction: Allow # want fail-open
  matchResources:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}] # want never-matches
---
apiVersion: admissionregistration.k8s.io/v1beta1 # want deprecated
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-parameter}
spec:
  policyName: images # want cel-quirk
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: stray}
spec:
  policyName: imagez # want unbound
  validationActions: [Deny]
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: resources}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [deployments]} # want unknown-kind
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [Pod]} # want unknown-kind
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services], scope: Cluster} # want never-matches
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets]} # want never-matches
      - {apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [gadgets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE], resources: [jobs]}
    excludeResourceRules:
      - {apiGroups: [batch], apiVersions: ["*"], operations: ["*"], resources: ["*"]} # want never-matches
  validations:
    - expression: oldObject == null || object.spec == oldObject.spec # want cel-quirk
    - expression: object.metadata.labels.team.orValue('') != '' # want cel-quirk
    - expression: object.metadata.?labels.team.orValue('') != ''
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: custom}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {tier: gold}} # want match-quirk
    resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]}]
  validations:
    - expression: object.spec.size < 3
    - expression: object.spec.colour != 'red' # want unknown-field
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}, color: {type: string}}}}}}
---
apiVersion: policies.kyverno.io/v1
kind: GeneratingPolicy
metadata: {name: copies}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]
  variables:
    - {name: secret, expression: "resource.Get('v1', 'secrets', 'platform', 'registry')"} # want secret-sync
    - {name: account, expression: "resource.Get('v1', 'serviceaccounts', 'platform', 'builder')"} # want privileged-write
  generate:
    - expression: generator.Apply(object.metadata.name, [variables.secret, variables.account])
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: orphan, namespace: shop}
spec:
  policyRefs: [{kind: ValidatingPolicy, name: absent}] # want unbound
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gatekeeper}
webhooks:
  - name: validation.gatekeeper.sh
    failurePolicy: Ignore # want fail-open
---
apiVersion: admissionregistration.k8s.io/v1 # want unbound
kind: ValidatingAdmissionPolicy
metadata: {name: cluster-wide}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [namespaces]}]
  validations:
    - expression: "'team' in namespaceObject.metadata.labels" # want cel-quirk
---
apiVersion: admissionregistration.k8s.io/v1 # want unbound
kind: ValidatingAdmissionPolicy
metadata: {name: unseen}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [admissionregistration.k8s.io], apiVersions: [v1], operations: [DELETE], resources: [validatingadmissionpolicybindings]} # want never-matches
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]} # want match-quirk
      - {apiGroups: [networking.k8s.io/v1], apiVersions: [v1], operations: [CREATE], resources: [ingresses]} # want unknown-kind
  validations:
    - expression: "!has(object.spec.ephemeralContainers)"
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: not-derived}
spec:
  autogen: {podControllers: {controllers: [deployments]}} # want autogen-quirk
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/ephemeralcontainers]}]
  validations:
    - expression: "!has(object.spec.ephemeralContainers) || object.metadata.name in exceptions.allowedValues"
    - expression: null != oldObject # want cel-quirk
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: derived}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
    - expression: object.metadata.name.startsWith('shop-') # want autogen-quirk
    - expression: object.metadata.namespace != 'default'
      messageExpression: object.metadata.name + ' is in the default namespace'
---
apiVersion: policies.kyverno.io/v1
kind: PolicyException
metadata: {name: unread, namespace: shop}
spec:
  policyRefs: [{kind: ValidatingPolicy, name: not-derived}]
  allowedValues: [shell]
  images: [busybox] # want cel-quirk
