{{- /* With leaderOnly one Pod is ready at most, and a budget would block every drain. */}}
{{- if not .Values.leaderOnly }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "sanmon.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "sanmon.selector" . | nindent 6 }}
{{- end }}
{{- /* Some platforms admit a Pod of a system class outside kube-system only under a quota for that class. */}}
{{- if and (hasPrefix "system-" .Values.priorityClassName) (not .Values.external) }}
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: sanmon-critical-pods
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" . | nindent 4 }}
spec:
  hard: {pods: "100"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName | quote }}]}
{{- end }}
