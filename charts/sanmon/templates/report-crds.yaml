{{- if and .Values.crds.install .Values.controllers.scan.enabled (not .Values.shadow) }}
{{- range list "wgpolicyk8s.io v1alpha2 PolicyReport polr" "wgpolicyk8s.io v1alpha2 ClusterPolicyReport cpolr" "openreports.io v1alpha1 Report reps" "openreports.io v1alpha1 ClusterReport creps" }}
{{- $words := splitList " " . }}
{{- $group := index $words 0 }}{{ $version := index $words 1 }}{{ $kind := index $words 2 }}
{{- $name := print (lower $kind) "s." $group }}
{{- if include "sanmon.mayDefine" (list $ $name (print $group "/" $version "/" $kind)) }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  {{- include "sanmon.kept" $ | nindent 2 }}
spec:
  group: {{ $group }}
  scope: {{ if hasPrefix "Cluster" $kind }}Cluster{{ else }}Namespaced{{ end }}
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s, shortNames: [{{ index $words 3 }}]}
  versions:
    - name: {{ $version }}
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: What policies say about the object in scope.
          type: object
          x-kubernetes-preserve-unknown-fields: true
      additionalPrinterColumns:
        - {name: Kind, type: string, jsonPath: .scope.kind}
        - {name: Name, type: string, jsonPath: .scope.name}
        {{- range list "pass" "fail" "warn" "error" "skip" }}
        - {name: {{ upper . }}, type: integer, jsonPath: .summary.{{ . }}}
        {{- end }}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
{{- end }}
{{- end }}
{{- end }}
