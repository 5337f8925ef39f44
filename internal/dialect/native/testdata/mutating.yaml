name: sidecar-merges-and-gets-defaults
policy:
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: >-
          Object{spec: Object.spec{containers: [
            Object.spec.containers{name: 'web', env: [Object.spec.containers.env{name: 'A', value: 'b'}]},
            Object.spec.containers{name: 'proxy', image: 'proxy',
              resources: Object.spec.containers.resources{limits: {'cpu': '0.5', 'memory': '1Gi'}}}]}}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('example.com/pull'),
            value: object.spec.containers[1].imagePullPolicy}]
cases:
  - object:
      kind: Pod
      spec: {automountServiceAccountToken: false, containers: [{name: web, image: "web:1", resources: {requests: {cpu: 1}}}]}
    want: allow
    becomes:
      metadata: {labels: {example.com/pull: Always}}
      spec: {containers: [{image: "web:1", env: [{name: A}]}, {name: proxy, resources: {requests: {cpu: 500m}}}]}
---
name: atomic-list-is-refused
policy:
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration: {expression: "Object{spec: Object.spec{containers: [Object.spec.containers{name: 'web', args: ['a']}]}}"}
cases:
  - object: {kind: Pod, spec: {automountServiceAccountToken: false, containers: [{name: web, image: web}]}}
    want: "error mutate expression-error error applying patch: invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: .spec.containers[0].args"
---
name: custom-resource-merges-by-its-schema
policy:
  matchConstraints: {resourceRules: [{apiGroups: [example.com], apiVersions: [v1], operations: [CREATE], resources: [widgets]}]}
  mutations:
    - patchType: ApplyConfiguration
      applyConfiguration:
        expression: "Object{metadata: Object.metadata{finalizers: ['example.com/b']}, spec: Object.spec{parts: [Object.spec.parts{name: 'b'}]}}"
cases:
  - object: {apiVersion: example.com/v1, kind: Widget, metadata: {finalizers: [example.com/a]}, spec: {parts: [{name: a, count: 2}]}}
    want: allow
    becomes: {metadata: {finalizers: [example.com/a, example.com/b]}, spec: {parts: [{name: a, count: 2}, {name: b, count: 1}]}}
  - object: {apiVersion: example.com/v2, kind: Widget}
    want: allow
    becomes: {apiVersion: example.com/v2, spec: {parts: [{name: b}]}}
---
name: failed-test-changes-nothing
policy:
  mutations:
    - patchType: JSONPatch
      jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/data/b', value: 'new'}, JSONPatch{op: 'test', path: '/data/a', value: 'x'}]"}
cases:
  - {object: {data: {a: x}}, want: allow, becomes: {data: {b: new}}}
  - {object: {data: {a: other}}, want: skip, becomes: {data: {b: null}}}
  - {want: "error mutate expression-error JSON Patch: add operation does not apply"}
---
name: ignored-error-keeps-the-other-mutations
policy:
  failurePolicy: Ignore
  variables: [{name: count, expression: "string(size(object.data))"}]
  mutations:
    - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'first': variables.count}}"}}
    - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'broken': object.nothing}}"}}
    - {patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'last': variables.count}}"}}
cases: [{object: {data: {a: x}}, want: error expression-error, becomes: {data: {first: "1", last: "2"}}}]
---
name: undecodable-result-is-never-ignored
policy:
  failurePolicy: Ignore
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/nonsense', value: 1}]"}}]
cases: [{want: 'error mutate expression-error strict decoding error: unknown field "nonsense"'}]
---
name: undeclared-field
policy:
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{nonsense: 1}"}}]
cases: [{want: "error mutate expression-error error applying patch: failed to convert patch object to typed object: .nonsense: field not declared"}]
---
name: misplaced-type-name
policy:
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: Object.spec{}}"}}]
cases: [{want: "error mutate expression-error type mismatch"}]
---
name: once-for-each-parameter
policy:
  paramKind: {apiVersion: v1, kind: ConfigMap}
  matchConditions: [{name: unset, expression: "!(params.data.key in object.data)"}]
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {params.data.key: namespaceObject.metadata.name}}"}}]
binding: {paramRef: {selector: {matchLabels: {role: need}}, parameterNotFoundAction: Deny}}
cases:
  - {object: {metadata: {namespace: shop}, data: {c: x}}, want: allow, becomes: {data: {a: shop, b: shop}}}
  - {object: {metadata: {namespace: shop}, data: {a: x, b: x}}, want: skip}
  - {want: error mutate parameter-missing}
---
name: nested-literal-in-configuration
policy:
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{metadata: {'annotations': {'a': 'b'}}}"}}]
cases: [{want: "error mutate expression-error inside an Object{}", ownWords: true}]
---
name: nested-literal-in-patch
policy:
  mutations:
    - patchType: JSONPatch
      jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec', value: Object.spec{parts: [{'name': 'a'}]}}]"}
cases: [{object: {apiVersion: example.com/v1, kind: Widget}, want: "error mutate expression-error", ownWords: true}]
---
name: reinvoked-after-its-own-change
policy:
  reinvocationPolicy: IfNeeded
  mutations: [{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{data: {'a': object.data.a + '!'}}"}}]
cases: [{object: {data: {a: x}}, want: allow, becomes: {data: {a: "x!!"}}}]
