{{- define "sanmon.monitoring" -}}
name: {{ include "sanmon.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "sanmon.labels" . | nindent 2 }}
  {{- range $key, $value := .Values.monitoring.labels }}
  {{ quote $key }}: {{ quote $value }}
  {{- end }}
{{- end }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "sanmon.monitoring" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "sanmon.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "sanmon.monitoring" . | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "sanmon.monitoring" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  sanmon.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
