{{- /* Bound to nobody, and aggregated into no built-in role: a namespace's admin gets none of them by default. */ -}}
{{- $edit := "get, list, watch, create, update, patch, delete" -}}
{{ include "sanmon.role" (list . "sanmon:policy-editor") }}
rules:
  {{- include "sanmon.rules" (list . (list "policy") $edit) }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, mutatingadmissionpolicies]
    verbs: [{{ $edit }}]
---
{{ include "sanmon.role" (list . "sanmon:parameter-editor") }}
rules:
  - apiGroups: [constraints.gatekeeper.sh]
    resources: ["*"]
    verbs: [{{ $edit }}]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings, mutatingadmissionpolicybindings]
    verbs: [{{ $edit }}]
  {{- range .Values.rbac.parameterResources }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [{{ $edit }}]
  {{- end }}
---
{{ include "sanmon.role" (list . "sanmon:exception-approver") }}
rules:
  {{- include "sanmon.rules" (list . (list "exception") $edit) }}
---
{{ include "sanmon.role" (list . "sanmon:result-reader") }}
rules:
  {{- include "sanmon.rules" (list . (list "policy" "exception") "get, list, watch") }}
  - apiGroups: [constraints.gatekeeper.sh]
    resources: ["*"]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings, mutatingadmissionpolicies, mutatingadmissionpolicybindings]
    verbs: [get, list, watch]
  - apiGroups: [sanmon.dev]
    resources: [bypasses]
    verbs: [get, list, watch]
  - apiGroups: [wgpolicyk8s.io]
    resources: [policyreports, clusterpolicyreports]
    verbs: [get, list, watch]
  - apiGroups: [openreports.io]
    resources: [reports, clusterreports]
    verbs: [get, list, watch]
---
{{ include "sanmon.role" (list . "sanmon:bypass-opener") }}
rules:
  # Without update and patch, whoever opens a bypass cannot take off the finalizer that waits for its scan.
  - apiGroups: [sanmon.dev]
    resources: [bypasses]
    verbs: [get, list, watch, create, delete]
