{{- /* These keep every field. Sanmon checks a policy itself when it is applied, and names the cause. */}}
{{- if and .Values.crds.install (not .Values.shadow) }}
{{- $table := .Files.Get "kinds.yaml" | fromYaml }}
{{- $specs := (.Files.Get "schemas.yaml" | fromYaml).specs }}
{{- range $group, $kinds := $table.groups }}
{{- range $kind := $kinds }}
{{- $name := print .plural "." $group }}
{{- if include "sanmon.mayDefine" (list $ $name (print $group "/" (index .versions 0) "/" .kind)) }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $name }}
  {{- include "sanmon.kept" $ | nindent 2 }}
spec:
  group: {{ $group }}
  scope: {{ if .namespaced }}Namespaced{{ else }}Cluster{{ end }}
  names:
    kind: {{ .kind }}
    plural: {{ .plural }}
    {{- with .short }}
    shortNames: [{{ . }}]
    {{- end }}
    categories: [sanmon{{ if .short }}, kyverno{{ end }}]
  versions:
    {{- range $i, $version := .versions }}
    - name: {{ $version }}
      served: true
      storage: {{ eq $i 0 }}
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          description: {{ $kind.about | quote }}
          type: object
          x-kubernetes-preserve-unknown-fields: true
          {{- with $kind.spec }}
          properties:
            spec: {{ get $specs . | toJson }}
          {{- end }}
          {{- /* Only this default remembers that a template was written in an old version, whose schema is looser. */}}
          {{- if eq $kind.kind "ConstraintTemplate" }}
            {{- $legacy := ne $version "v1" }}
            {{- $field := dict "type" "object" "x-kubernetes-preserve-unknown-fields" true "default" (dict "legacySchema" $legacy) "properties" (dict "legacySchema" (dict "type" "boolean" "default" $legacy)) }}
            {{- range list "validation" "spec" "crd" }}
              {{- $field = dict "type" "object" "x-kubernetes-preserve-unknown-fields" true "properties" (dict . $field) }}
            {{- end }}
          properties:
            spec: {{ toJson $field }}
          {{- end }}
      additionalPrinterColumns:
        {{- with $kind.columns }}{{ range get $table.columns . }}
        - {{ toJson . }}
        {{- end }}{{ end }}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
