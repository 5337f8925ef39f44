{{- /* The server registers its webhooks itself, so Helm does not know them. Left behind, they would deny everything. */}}
{{- if and (eq .Release.Service "Helm") (not .Values.external) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sanmon-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" . | nindent 4 }}
---
{{ include "sanmon.role" (list . "sanmon:uninstall") }}
rules:
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    resourceNames: ["sanmon:webhooks"]
    verbs: [delete]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [sanmon, sanmon-shadow]
    verbs: [delete]
---
{{ include "sanmon.binding" (list . "sanmon:uninstall" "sanmon-uninstall") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sanmon-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    spec:
      serviceAccountName: sanmon-uninstall
      restartPolicy: Never
      {{- include "sanmon.pod" . | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "sanmon.container" . | nindent 10 }}
          args: [uninstall, --webhooks-only]
{{- end }}
