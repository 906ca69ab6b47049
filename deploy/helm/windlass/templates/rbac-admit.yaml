{{- if and .Values.admit .Values.controllers.scheduler (not .Values.dryRun) }}
{{- include "windlass.role" (dict "root" . "suffix" "-admit" "rules" (tpl (.Files.Get "rules/admit.yaml") .)) }}
{{- end }}
