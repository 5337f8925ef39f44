{{- if and .Values.crds.install .Values.controllers.scan.enabled (not .Values.shadow) }}
{{- $kinds := list
  (list "wgpolicyk8s.io" "v1alpha2" "PolicyReport" "policyreports" "polr")
  (list "wgpolicyk8s.io" "v1alpha2" "ClusterPolicyReport" "clusterpolicyreports" "cpolr")
  (list "openreports.io" "v1alpha1" "Report" "reports" "reps")
  (list "openreports.io" "v1alpha1" "ClusterReport" "clusterreports" "creps") }}
{{- range $kinds }}
{{- $group := index . 0 }}{{ $version := index . 1 }}{{ $kind := index . 2 }}
{{- $name := print (index . 3) "." $group }}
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
  names: {kind: {{ $kind }}, plural: {{ index . 3 }}, shortNames: [{{ index . 4 }}]}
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
        - {name: {{ . }}, type: integer, jsonPath: .summary.{{ . }}}
        {{- end }}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
{{- end }}
{{- end }}
{{- end }}
