apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: pods, namespace: NAME}
spec:
  validationFailureAction: Enforce
  rules:
    - name: pinned
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: "unpinned: name a version"
        pattern: {spec: {containers: [{image: "*:*"}]}}
    - name: isolated
      match: {any: [{resources: {kinds: [Pod]}}]}
      validate:
        message: "shared: leave the host's network alone"
        pattern: {spec: {=(hostNetwork): false}}
    - name: tier
      match: {any: [{resources: {kinds: [ConfigMap]}}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {+(tier): standard}}}}
---
apiVersion: kyverno.io/v2
kind: PolicyException
metadata: {name: legacy, namespace: NAME}
spec:
  exceptions: [{policyName: NAME/pods, ruleNames: [pinned]}]
  match: {any: [{resources: {kinds: [Pod], names: [legacy]}}]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: samples.NAME.kyverno.io}
spec:
  group: NAME.kyverno.io
  scope: Cluster
  names: {kind: Sample, plural: samples}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
