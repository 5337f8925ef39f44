{{/*
sanmon install renders these templates without Helm, and knows only the functions in
internal/install/functions.go. A test compares its output with Helm's.
*/}}

{{- define "sanmon.name" -}}
sanmon{{ if .Values.shadow }}-shadow{{ end }}
{{- end }}

{{/* The names under which the process may register and lead. One that runs elsewhere chooses its own mode. */}}
{{- define "sanmon.names" -}}
{{ if and .Values.external (not .Values.shadow) }}[sanmon, sanmon-shadow]{{ else }}[{{ include "sanmon.name" . }}]{{ end }}
{{- end }}

{{- define "sanmon.labels" -}}
app.kubernetes.io/name: sanmon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "sanmon.selector" -}}
app.kubernetes.io/name: sanmon
app.kubernetes.io/component: {{ if .Values.shadow }}shadow{{ else }}webhook{{ end }}
{{- end }}

{{/* What every Pod has. The user is the image's, so that a platform may assign another. */}}
{{- define "sanmon.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
enableServiceLinks: false
{{- with .Values.imagePullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{ toJson . }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{- define "sanmon.container" -}}
image: {{ .Values.image | quote }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
resources: {{ toJson .Values.resources }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/*
Takes (list $ NAME API). Gives "true" unless someone else has defined the kind. A tool that renders
without the cluster, such as Argo CD, finds nothing with lookup but does pass the served APIs.
*/}}
{{- define "sanmon.mayDefine" -}}
{{- $root := index . 0 }}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" (index . 1) }}
  {{- $labels := .metadata.labels | default dict }}
  {{- $owner := list (get $labels "app.kubernetes.io/name") (get $labels "app.kubernetes.io/instance") (get $labels "app.kubernetes.io/managed-by") }}
  {{- if eq (toJson $owner) (toJson (list "sanmon" $root.Release.Name $root.Release.Service)) }}true{{ end }}
{{- else }}
  {{- if not ($root.Capabilities.APIVersions.Has (index . 2)) }}true{{ end }}
{{- end }}
{{- end }}

{{/* Deleting a definition would delete its objects. */}}
{{- define "sanmon.kept" -}}
labels:
  {{- include "sanmon.labels" . | nindent 2 }}
annotations:
  helm.sh/resource-policy: keep
  argocd.argoproj.io/sync-options: Prune=false,Delete=false
  argocd.argoproj.io/compare-options: IgnoreExtraneous
{{- end }}

{{/* Takes (list $ NAME ACCOUNT [BINDING]) and binds the ClusterRole of that name. */}}
{{- define "sanmon.binding" -}}
{{- $root := index . 0 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ if eq (len .) 4 }}{{ index . 3 }}{{ else }}sanmon:{{ trimPrefix "sanmon:" (index . 1) }}{{ end }}
  labels:
    {{- include "sanmon.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ index . 1 | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 2 }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}

{{/* Takes (list $ NAME ACCOUNT RULES) and gives a Role in Sanmon's namespace, with its binding. */}}
{{- define "sanmon.ownRole" -}}
{{- $root := index . 0 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ index . 1 | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" $root | nindent 4 }}
rules: {{ toJson (index . 3) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ index . 1 | quote }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" $root | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ index . 1 | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 2 }}, namespace: {{ $root.Release.Namespace | quote }}}
{{- end }}

{{/* Takes (list $ NAME) and starts a ClusterRole. */}}
{{- define "sanmon.role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ index . 1 | quote }}
  labels:
    {{- include "sanmon.labels" (index . 0) | nindent 4 }}
{{- end }}

{{/* Takes (list $ EDITORS VERBS) and gives a rule for each group of kinds.yaml that has such kinds. */}}
{{- define "sanmon.rules" -}}
{{- $editors := index . 1 }}{{ $verbs := index . 2 }}
{{- range $group, $kinds := ((index . 0).Files.Get "kinds.yaml" | fromYaml).groups }}
  {{- $resources := list }}
  {{- range $kinds }}{{ if has .editor $editors }}{{ $resources = append $resources .plural }}{{ end }}{{ end }}
  {{- with $resources }}
  - apiGroups: [{{ $group }}]
    resources: {{ toJson . }}
    verbs: [{{ $verbs }}]
  {{- end }}
{{- end }}
{{- end }}
