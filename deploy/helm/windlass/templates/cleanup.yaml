{{- if and .Values.cleanup .Values.controllers.scheduler (not .Values.dryRun) }}
{{- $name := printf "%s-cleanup" (include "windlass.name" .) }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-weight" "-1" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $role := dict "root" . "suffix" "-cleanup" "account" "-cleanup" "annotations" $hook }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  annotations: {{ toJson $hook }}
{{- include "windlass.role" (merge (dict "rules" (.Files.Get "rules/cleanup.yaml")) $role) }}
{{- include "windlass.role" (merge (dict "rules" (tpl (.Files.Get "rules/lease.yaml") .) "namespace" .Values.leaseNamespace) $role) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "windlass.labels" (list . "cleanup") | nindent 4 }}
  annotations:
    helm.sh/hook: post-delete
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  # Its log lists the nodes that are still billed.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels: {{- include "windlass.labels" (list . "cleanup") | nindent 8 }}
    spec:
      {{- include "windlass.pod" . | nindent 6 }}
      {{- include "windlass.nodeSelector" .Values.nodeSelector | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: cleanup
          {{- include "windlass.container" . | nindent 10 }}
          args:
            - cleanup
            {{- include "windlass.lease" . | nindent 12 }}
          resources: {{ toJson .Values.resources }}
{{- end }}
