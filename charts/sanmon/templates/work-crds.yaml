{{- if include "sanmon.mayDefine" (list . "pendingrequests.sanmon.dev" "") }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pendingrequests.sanmon.dev
  {{- include "sanmon.kept" . | nindent 2 }}
spec:
  group: sanmon.dev
  scope: Namespaced
  names: {kind: PendingRequest, plural: pendingrequests}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Operation, type: string, jsonPath: .spec.request.operation}
        - {name: Kind, type: string, jsonPath: .spec.request.kind.kind}
        - {name: In, type: string, jsonPath: .spec.request.namespace}
        - {name: Trigger, type: string, jsonPath: .spec.request.name}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: An admission request that a rule has yet to act on. Only Sanmon writes these.
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true, x-kubernetes-map-type: atomic}
{{- end }}
{{- if include "sanmon.mayDefine" (list . "checkpoints.sanmon.dev" "") }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: checkpoints.sanmon.dev
  {{- include "sanmon.kept" . | nindent 2 }}
spec:
  group: sanmon.dev
  scope: Namespaced
  names: {kind: Checkpoint, plural: checkpoints}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: Policy, type: string, jsonPath: .spec.policy.key}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: How far a policy's generate rules have come. Only Sanmon writes these.
          type: object
          properties:
            spec: {type: object, x-kubernetes-preserve-unknown-fields: true, x-kubernetes-map-type: atomic}
{{- end }}
