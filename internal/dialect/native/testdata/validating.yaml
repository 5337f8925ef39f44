# A policy with a parameter, in health and in each way that it can fail.
name: owner
policy:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  variables: [{name: owner, expression: "object.?data.owner.orValue('')"}]
  validations:
    - {expression: "variables.owner != ''", message: name an owner}
    - {expression: "variables.owner == '' || variables.owner.endsWith(params.data.suffix)", messageExpression: "'owners end with ' + params.data.suffix"}
binding: {paramRef: {name: owners, namespace: shop, parameterNotFoundAction: Deny}}
cases:
  - {object: {data: {owner: kim@example.com}}, want: allow}
  - {want: violation deny name an owner}
  - {object: {data: {owner: kim}}, want: violation deny owners end with @example.com}
---
name: parameter-missing-denies-even-a-warning-binding
policy: {paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: "true"}]}
binding: {validationActions: [Warn, Audit], paramRef: {name: absent, parameterNotFoundAction: Deny}}
cases:
  - want: "error deny parameter-missing failed to configure binding: no params found for policy binding with `Deny` parameterNotFoundAction"
---
name: parameter-missing-ignored
policy: {failurePolicy: Ignore, paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: "false"}]}
binding: {paramRef: {name: absent, parameterNotFoundAction: Deny}}
cases: [{want: error parameter-missing}]
---
name: parameter-missing-allowed
policy: {paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: "false"}]}
binding: {paramRef: {name: absent, parameterNotFoundAction: Allow}}
cases: [{want: skip}]
---
name: parameter-lacks-key
policy: {paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: "params.data.suffix != ''"}]}
binding: {paramRef: {name: blank, namespace: shop, parameterNotFoundAction: Deny}}
cases: [{want: "error deny expression-error expression 'params.data.suffix != ''' resulted in error: no such key: suffix"}]
---
name: no-param-ref-gives-null
policy: {paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: "params != null"}]}
cases: [{want: "violation deny failed expression: params != null"}]
---
name: every-selected-parameter-must-pass
policy:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  validations: [{expression: "params.data.key in object.data", messageExpression: "params.kind + ' asks for ' + params.data.key"}]
binding: {paramRef: {selector: {matchLabels: {role: need}}, parameterNotFoundAction: Deny}}
cases:
  - {object: {metadata: {namespace: shop}, data: {a: x, b: x}}, want: allow}
  - {object: {metadata: {namespace: shop}, data: {a: x}}, want: violation deny ConfigMap asks for b}
  - {object: {data: {a: x, b: x}}, want: error deny parameter-missing}
  - object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}
    want: "error deny parameter-missing failed to configure binding: cannot use namespaced paramRef"
---
name: namespace-on-cluster-scoped-parameter
policy: {paramKind: {apiVersion: v1, kind: Namespace}, validations: [{expression: "true"}]}
binding: {paramRef: {name: shop, namespace: shop, parameterNotFoundAction: Allow}}
cases: [{want: "error deny parameter-missing failed to configure binding: paramRef.namespace must not be provided"}]
---
name: variable-error
policy: {variables: [{name: a, expression: object.data.a}, {name: unused, expression: object.nothing}], validations: [{expression: "variables.a != ''"}]}
cases:
  - {object: {data: {a: x}}, want: allow}
  - want: "error deny expression-error expression 'variables.a != ''' resulted in error: composited variable \"a\" fails to evaluate: no such key: data"
---
name: ignored-error-hides-no-violation
policy: {failurePolicy: Ignore, validations: [{expression: "object.nothing == 1"}, {expression: "has(object.data)", message: no data, reason: Forbidden}]}
cases:
  - {want: violation deny no data}
  - {object: {data: {a: x}}, want: error expression-error}
---
name: only-the-first-denial
policy: {validations: [{expression: "false", message: first}, {expression: "object.nothing == 1"}]}
cases: [{want: violation deny first}]
---
name: every-warning-and-errors-too
policy: {validations: [{expression: "false", message: first}, {expression: "object.nothing == 1"}]}
binding: {validationActions: [Warn]}
cases: [{want: "violation warn first; expression 'object.nothing == 1' resulted in error"}]
---
name: audit-admits
policy: {validations: [{expression: "false", message: noted}]}
binding: {validationActions: [Audit]}
cases: [{want: violation observe noted}]
---
name: annotation-error-denies
policy: {auditAnnotations: [{key: a, valueExpression: "string(object.data.a)"}]}
binding: {validationActions: [Audit]}
cases:
  - {want: error deny expression-error}
  - {object: {data: {a: x}}, want: allow}
---
name: annotation-error-ignored
policy: {failurePolicy: Ignore, auditAnnotations: [{key: a, valueExpression: "string(object.data.a)"}]}
cases: [{want: error expression-error}]
---
name: message-fallbacks
policy: {validations: [{expression: "false", message: fixed, messageExpression: "string(object.data.text)"}]}
cases:
  - {object: {data: {text: " given "}}, want: violation deny given}
  - {object: {data: {text: " "}}, want: violation deny fixed}
  - {object: {data: {text: "two\nlines"}}, want: violation deny fixed}
  - {want: violation deny fixed}
---
name: false-condition-outweighs-error
policy:
  matchConditions: [{name: broken, expression: "object.nothing == 1"}, {name: data, expression: "has(object.data)"}]
  validations: [{expression: "true"}]
cases:
  - {want: skip}
  - {object: {data: {a: x}}, want: error deny expression-error}
---
name: conditions-have-no-namespace
policy:
  matchConditions: [{name: indoor, expression: "namespaceObject.metadata.labels.zone == 'indoor'"}]
  validations: [{expression: "true"}]
cases: [{object: {metadata: {namespace: shop}}, want: error deny expression-error}]
---
name: namespace-object
policy:
  validations:
    - expression: "false"
      messageExpression: >-
        namespaceObject == null ? 'none' : namespaceObject.metadata.labels['kubernetes.io/metadata.name'] + ' ' +
        string(has(dyn(namespaceObject.metadata).ownerReferences))
cases:
  - {object: {metadata: {namespace: shop}}, want: violation deny shop false}
  - {want: violation deny default false}
  - {object: {kind: Namespace}, want: violation deny none}
---
name: binding-only-narrows
policy:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]}
  validations: [{expression: "false"}]
binding:
  matchResources:
    excludeResourceRules: [{apiGroups: [""], apiVersions: [v1], operations: ["*"], resources: ["*"], resourceNames: [spared]}]
cases:
  - {}
  - {object: {kind: Secret}, want: violation}
  - {object: {kind: Secret, metadata: {name: spared}}}
---
name: namespace-selector
policy: {validations: [{expression: "false"}]}
binding: {matchResources: {namespaceSelector: {matchLabels: {zone: indoor}}}}
cases:
  - {}
  - {object: {metadata: {namespace: shop}}, want: violation}
  - {object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole}, want: violation}
  - {object: {kind: Namespace}}
  - {object: {kind: Namespace, metadata: {labels: {zone: indoor}}}, want: violation}
---
name: equivalent-versions
policy:
  matchConstraints:
    resourceRules:
      - {apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]}
      - {apiGroups: [autoscaling], apiVersions: [v2], operations: [CREATE], resources: [horizontalpodautoscalers]}
  validations:
    - expression: "false"
      messageExpression: >-
        [request.kind.version, request.resource.version, request.requestKind.version,
        string(object.?spec.metrics[0].resource.target.averageUtilization.orValue(0))].join(' ')
cases:
  - {object: {apiVersion: example.com/v2, kind: Widget}, want: violation deny v1 v1 v2 0}
  - object:
      apiVersion: autoscaling/v1
      kind: HorizontalPodAutoscaler
      spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}, maxReplicas: 2, targetCPUUtilizationPercentage: 55}
    want: violation deny v2 v2 v1 55
---
name: exact-version
policy:
  matchConstraints: {matchPolicy: Exact, resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]}]}
  validations: [{expression: "false"}]
cases: [{object: {apiVersion: example.com/v2, kind: Widget}}]
---
# The text grows to a thousand times its length, and searching it in itself costs the square of a tenth of that.
name: expression-limit
policy:
  variables: [{name: s, expression: "object.data.a.replace('a', 'aaaaaaaaaa').replace('a', 'aaaaaaaaaa').replace('a', 'aaaaaaaaaa')"}]
  validations: [{expression: "variables.s.contains(variables.s)"}]
cases:
  - {object: {data: {a: aaaaaaaaa}}, want: allow}
  - {object: {data: {a: aaaaaaaaaaa}}, want: error deny budget-exceeded}
---
name: policy-budget
policy:
  variables: [{name: s, expression: "object.data.a.replace('a', 'aaaaaaaaaa').replace('a', 'aaaaaaaaaa').replace('a', 'aaaaaaaaaa')"}]
  validations: [&dear {expression: "variables.s.contains(variables.s)"}, *dear, *dear, *dear, *dear, *dear, *dear, *dear, *dear, *dear, *dear, *dear, *dear]
cases:
  - {object: {data: {a: aaaaaaaa}}, want: allow}
  - {object: {data: {a: aaaaaaaaa}}, want: error deny budget-exceeded validation failed due to running out of cost budget}
