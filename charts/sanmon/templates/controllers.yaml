{{- $accounts := list }}
{{- range $name, $values := .Values.controllers }}
{{- if and $values.enabled (not $.Values.shadow) }}
{{- $role := $.Files.Get (print "roles/" $name ".yaml") | fromYaml }}
{{- $account := $role.account }}
---
{{ include "sanmon.role" (list $ (print "sanmon:" $name)) }}
rules:
  {{- range $role.rules }}
  - {{ toJson . }}
  {{- end }}
  {{- range $values.extraRules }}
  - {{ toJson . }}
  {{- end }}
---
{{ include "sanmon.binding" (list $ (print "sanmon:" $name) $account) }}
{{- with get $role "ownNamespace" }}
---
{{ include "sanmon.ownRole" (list $ (print "sanmon:" $name) $account .) }}
{{- end }}
{{- with get $role "aggregateLabels" }}
---
{{ include "sanmon.role" (list $ (print "sanmon:" $name ":aggregated")) }}
aggregationRule:
  clusterRoleSelectors:
    {{- range . }}
    - matchLabels: { {{- quote . }}: "true"}
    {{- end }}
    {{- with get $role "aggregateSelector" }}
    - matchLabels: {{ toJson . }}
      {{- /* Kyverno's own role for cleanup also has a version, and may delete what no user has granted. */}}
      {{- if eq $name "cleanup" }}
      matchExpressions: [{key: app.kubernetes.io/version, operator: DoesNotExist}]
      {{- end }}
    {{- end }}
---
{{ include "sanmon.binding" (list $ (print "sanmon:" $name ":aggregated") $account) }}
{{- end }}
{{- if and $.Values.rbac.view (get $role "view") }}
---
{{ include "sanmon.binding" (list $ "view" $account (print "sanmon:" $name ":view")) }}
{{- end }}
{{- if ne $account "sanmon" }}
{{- $accounts = append $accounts $account }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" $ | nindent 4 }}
automountServiceAccountToken: false
{{- end }}
{{- end }}
{{- end }}
{{- with $accounts }}
---
{{- $rule := dict "apiGroups" (list "") "resources" (list "serviceaccounts") "resourceNames" . "verbs" (list "impersonate") }}
{{ include "sanmon.ownRole" (list $ "sanmon:controllers" "sanmon" (list $rule)) }}
{{- end }}
