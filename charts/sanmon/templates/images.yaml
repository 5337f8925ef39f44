{{- $names := dict }}
{{- range concat .Values.images.pullSecrets .Values.images.policySecrets }}
  {{- $parts := splitList "/" . }}
  {{- $namespace := ternary (first $parts) $.Release.Namespace (eq (len $parts) 2) }}
  {{- $_ := set $names $namespace (append (get $names $namespace | default list) (last $parts)) }}
{{- end }}
{{- range $namespace, $secrets := $names }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sanmon:images
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "sanmon.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson $secrets }}
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sanmon:images
  namespace: {{ $namespace | quote }}
  labels:
    {{- include "sanmon.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "sanmon:images"}
subjects:
  - {kind: ServiceAccount, name: sanmon, namespace: {{ $.Release.Namespace | quote }}}
{{- end }}
{{- with .Values.images.podSecrets }}
---
{{ include "sanmon.role" (list $ "sanmon:images") }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ toJson . }}
    verbs: [get]
---
{{ include "sanmon.binding" (list $ "sanmon:images" "sanmon") }}
{{- end }}
