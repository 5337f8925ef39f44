{{- if not .Values.external }}
{{- $name := include "sanmon.name" . }}
{{- $other := "sanmon-shadow" }}{{ if .Values.shadow }}{{ $other = "sanmon" }}{{ end }}
{{- if lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" $other }}
{{- fail (print "the webhooks of " $other " are registered, and changing the value shadow would leave them without a server; uninstall first, which keeps the policies") }}
{{- end }}
{{- if and .Values.tls.clientNames (not .Values.tls.clientCAConfigMap) }}
{{- fail "tls.clientNames needs tls.clientCAConfigMap" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    {{- /* With leaderOnly no new Pod turns ready until the old leader has gone. */}}
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ if .Values.leaderOnly }}100%{{ else }}0{{ end }}}
  selector:
    matchLabels:
      {{- include "sanmon.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "sanmon.selector" . | nindent 8 }}
        {{- range $key, $value := .Values.podLabels }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: sanmon
      terminationGracePeriodSeconds: 45
      {{- include "sanmon.pod" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range $key, $otherwise := dict "kubernetes.io/hostname" "DoNotSchedule" "topology.kubernetes.io/zone" "ScheduleAnyway" }}
        - topologyKey: {{ $key }}
          whenUnsatisfiable: {{ $otherwise }}
          maxSkew: 1
          nodeTaintsPolicy: Honor
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "sanmon.selector" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: sanmon
          {{- include "sanmon.container" . | nindent 10 }}
          args:
            - serve
            - --listen=:9443
            - --metrics-listen=:8080
            - --namespace={{ .Release.Namespace }}
            - --webhook-timeout={{ .Values.webhookTimeout }}
            - --cache-resync-period={{ .Values.cacheResyncPeriod }}
            {{- if .Values.shadow }}
            - --shadow
            {{- end }}
            {{- if .Values.leaderOnly }}
            - --leader-only
            {{- end }}
            {{- range .Values.excludeNamespaces }}
            - {{ print "--exclude-namespace=" . | quote }}
            {{- end }}
            {{- range .Values.exceptionNamespaces | default (list "") }}
            - {{ print "--exception-namespace=" . | quote }}
            {{- end }}
            {{- $config := print .Release.Namespace "/kyverno" }}
            {{- if lookup "v1" "ConfigMap" "kyverno" "kyverno" }}{{ $config = "kyverno/kyverno" }}{{ end }}
            - {{ print "--kyverno-config=" (.Values.kyvernoConfig | default $config) | quote }}
            {{- $running := list }}
            {{- range $controller, $values := .Values.controllers }}{{ if $values.enabled }}{{ $running = append $running $controller }}{{ end }}{{ end }}
            {{- range $running | default (list "") }}
            - {{ print "--controller=" . | quote }}
            {{- end }}
            {{- range .Values.allowHosts }}
            - {{ print "--allow-host=" . | quote }}
            {{- end }}
            {{- range .Values.images.pullSecrets }}
            - {{ print "--pull-secret=" . | quote }}
            {{- end }}
            {{- with .Values.tls.secret }}
            - {{ print "--tls-secret=" . | quote }}
            {{- end }}
            {{- if .Values.tls.clientCAConfigMap }}
            - --client-ca=/etc/sanmon/client-ca/ca.crt
            {{- end }}
            {{- range .Values.tls.clientNames }}
            - {{ print "--client-name=" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          {{- $mounts := .Values.extraVolumeMounts }}{{ $volumes := .Values.extraVolumes }}
          {{- with .Values.tls.clientCAConfigMap }}
            {{- $mounts = append $mounts (dict "name" "client-ca" "mountPath" "/etc/sanmon/client-ca" "readOnly" true) }}
            {{- $volumes = append $volumes (dict "name" "client-ca" "configMap" (dict "name" .)) }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
      {{- with $volumes }}
      volumes: {{ toJson . }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "sanmon.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "sanmon.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook, appProtocol: https}
{{- end }}
