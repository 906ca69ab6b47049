{{- $on := .Values.controllers -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "windlass.name" . }}
  namespace: {{ .Release.Namespace }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- $rules := .Files.Get "rules/base.yaml" }}
{{- if $on.scheduler }}
{{- $rules = print $rules (.Files.Get "rules/scheduler.yaml") }}
{{- include "windlass.role" (dict "root" . "suffix" "-declarations" "rules" (.Files.Get "rules/declarations.yaml")) }}
{{- end }}
{{- if $on.nodes }}
{{- include "windlass.role" (dict "root" . "suffix" "-nodes" "rules" (.Files.Get "rules/nodes.yaml")) }}
{{- end }}
{{- if $on.replicas }}
{{- include "windlass.role" (dict "root" . "suffix" "-replicas" "rules" (tpl (.Files.Get "rules/replicas.yaml") .)) }}
{{- end }}
{{- if $on.sizing }}
{{- include "windlass.role" (dict "root" . "suffix" "-sizing" "rules" (.Files.Get "rules/sizing.yaml")) }}
{{- end }}
{{- include "windlass.role" (dict "root" . "rules" $rules) }}
{{- if not .Values.dryRun }}
{{- include "windlass.role" (dict "root" . "namespace" .Values.leaseNamespace "rules" (tpl (.Files.Get "rules/lease.yaml") .)) }}
{{- end }}
