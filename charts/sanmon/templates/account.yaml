apiVersion: v1
kind: ServiceAccount
metadata:
  name: sanmon
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" . | nindent 4 }}
---
{{ include "sanmon.role" (list . "sanmon:core") }}
rules:
  - apiGroups: [""]
    resources: [namespaces, configmaps]
    verbs: [get, list, watch]
  # Kyverno rules can match on the roles of the requesting user.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings, clusterrolebindings]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [get, list, watch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [sanmon.dev]
    resources: [probes]
    verbs: [create]
  - apiGroups: [sanmon.dev]
    resources: [bypasses]
    verbs: [get, list, watch]
  {{- $groups := list "constraints.gatekeeper.sh" }}
  {{- range $group, $kinds := (.Files.Get "kinds.yaml" | fromYaml).groups }}
    {{- if ne $group "kyverno.io" }}{{ $groups = append $groups $group }}{{ end }}
  {{- end }}
  # All that these groups hold is policy, also what a later release adds to them.
  - apiGroups: {{ toJson $groups }}
    resources: ["*"]
    verbs: [get, list, watch]
  # This one also has UpdateRequests, which hold copies of other people's objects.
  - apiGroups: [kyverno.io]
    resources: [clusterpolicies, policies, clustercleanuppolicies, cleanuppolicies, policyexceptions, globalcontextentries]
    verbs: [get, list, watch]
  {{- if not .Values.shadow }}
  - apiGroups: {{ append $groups "kyverno.io" | toJson }}
    resources: ["*/status"]
    verbs: [update, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Each ConstraintTemplate defines a kind.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [create, update]
  # A finalizer keeps a bypass until its scan is done.
  - apiGroups: [sanmon.dev]
    resources: [bypasses]
    verbs: [patch]
  - apiGroups: [sanmon.dev]
    resources: [bypasses/status]
    verbs: [update, patch]
  {{- end }}
  {{- range .Values.rbac.extraRules }}
  - {{ toJson . }}
  {{- end }}
---
{{ include "sanmon.binding" (list . "sanmon:core" "sanmon") }}
---
# Uninstalling deletes this binding first, so that the leader cannot put its webhooks back.
{{ include "sanmon.binding" (list . "sanmon:webhooks" "sanmon") }}
---
{{ include "sanmon.role" (list . "sanmon:webhooks") }}
rules:
  # RBAC cannot limit a create to a name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: {{ include "sanmon.names" . }}
    verbs: [update]
{{- if .Values.rbac.view }}
---
{{ include "sanmon.binding" (list . "view" "sanmon") }}
{{- end }}
{{- with .Values.rbac.aggregateLabels }}
---
{{ include "sanmon.role" (list $ "sanmon:aggregated") }}
aggregationRule:
  clusterRoleSelectors:
    {{- range . }}
    - matchLabels: { {{- quote . }}: "true"}
    {{- /* Older roles for Kyverno have the labels of its controller. So have its own, which also have a version and grant far more. */}}
    {{- if hasPrefix "rbac.kyverno.io/aggregate-to-" . }}
    - matchLabels: {app.kubernetes.io/component: {{ trimPrefix "rbac.kyverno.io/aggregate-to-" . | quote }}, app.kubernetes.io/instance: kyverno, app.kubernetes.io/part-of: kyverno}
      matchExpressions: [{key: app.kubernetes.io/version, operator: DoesNotExist}]
    {{- end }}
    {{- end }}
---
{{ include "sanmon.binding" (list $ "sanmon:aggregated" "sanmon") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sanmon
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" . | nindent 4 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: {{ include "sanmon.names" . }}
    verbs: [get, update]
  {{- if .Values.tls.secret }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ .Values.tls.secret | quote }}]
    verbs: [get]
  {{- else }}
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sanmon-tls, sanmon-shadow-tls]
    verbs: [get, update]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sanmon
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sanmon}
subjects:
  - {kind: ServiceAccount, name: sanmon, namespace: {{ .Release.Namespace | quote }}}
