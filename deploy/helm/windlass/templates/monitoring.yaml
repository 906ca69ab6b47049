{{- define "windlass.monitoring" -}}
name: {{ include "windlass.name" . }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "windlass.labels" (list . "monitoring") | nindent 2 }}
  {{- range $key, $value := .Values.monitoring.labels }}
  {{ $key }}: {{ quote $value }}
  {{- end }}
{{- end }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "windlass.monitoring" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "windlass.selector" (list . "controller") | nindent 6 }}
  podMetricsEndpoints: [{port: metrics}]
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "windlass.monitoring" . | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "windlass.monitoring" . | nindent 2 }}
    grafana_dashboard: "1"
data:
  windlass.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
