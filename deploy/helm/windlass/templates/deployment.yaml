{{- $name := include "windlass.name" . }}
{{- $component := list . "controller" }}
{{- $webhook := and .Values.webhook.enabled (not .Values.dryRun) }}
{{- $controllers := list }}
{{- range $controller, $on := .Values.controllers }}
{{- if $on }}{{ $controllers = append $controllers $controller }}{{ end }}
{{- end }}
{{- if not $controllers }}{{ fail "turn on at least one of controllers" }}{{ end }}
{{- if and .Values.controllers.nodes (not .Values.controllers.scheduler) }}{{ fail "controllers.nodes needs controllers.scheduler" }}{{ end }}
{{- if and $webhook (not .Values.controllers.sizing) }}{{ fail "webhook.enabled needs controllers.sizing" }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "windlass.labels" $component | nindent 4 }}
spec:
  replicas: {{ .Values.dryRun | ternary (min 1 .Values.replicas) .Values.replicas }}
  selector:
    matchLabels: {{- include "windlass.selector" $component | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "windlass.labels" $component | nindent 8 }}
        {{- range $key, $value := .Values.podLabels }}
        {{ $key }}: {{ quote $value }}
        {{- end }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "windlass.pod" . | nindent 6 }}
      {{- include "windlass.nodeSelector" .Values.nodeSelector | nindent 6 }}
      serviceAccountName: {{ $name }}
      priorityClassName: {{ quote .Values.priorityClassName }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- if .Values.affinity }}
      affinity: {{ toJson .Values.affinity }}
      {{- else }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "windlass.selector" $component | nindent 20 }}
      {{- end }}
      containers:
        - name: windlass
          {{- include "windlass.container" . | nindent 10 }}
          args:
            - run
            - --log-format={{ .Values.logFormat }}
            - --controllers={{ join "," $controllers }}
            {{- range .Values.schedulerNames }}
            - {{ print "--scheduler-name=" . | quote }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- else }}
            {{- include "windlass.lease" . | nindent 12 }}
            {{- end }}
            {{- with .Values.admit }}
            - --admit={{ join "," . }}
            {{- end }}
            - --scale-targets={{ join "," .Values.scaleTargets }}
            {{- with .Values.prometheusURL }}
            - {{ print "--prometheus-url=" . | quote }}
            {{- end }}
            - {{ printf "--metrics-address=%s:9090" .Values.podAddress | quote }}
            {{- if .Values.web.enabled }}
            - {{ printf "--web-address=%s:8080" .Values.web.address | quote }}
            {{- end }}
            {{- if $webhook }}
            - {{ printf "--webhook-address=%s:9443" .Values.podAddress | quote }}
            - --webhook-tls-dir=/etc/windlass/webhook
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- if eq .Values.cloud "gce" }}
            - {name: GCE_METADATA_HOST, value: metadata.google.internal}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
            {{- if .Values.web.enabled }}
            - {name: web, containerPort: 8080}
            {{- end }}
            {{- if $webhook }}
            - {name: webhook, containerPort: 9443}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          volumeMounts:
            {{- if $webhook }}
            - {name: webhook, mountPath: /etc/windlass/webhook, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- if $webhook }}
        - {name: webhook, secret: {secretName: {{ $name }}-webhook}}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
{{- if and (gt (int .Values.replicas) 1) (not .Values.dryRun) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "windlass.labels" $component | nindent 4 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "windlass.selector" $component | nindent 6 }}
{{- end }}
{{- if ne .Release.Namespace "kube-system" }}
---
# Outside kube-system, GKE admits critical pods only where a quota covers them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ $name }}-critical
  namespace: {{ .Release.Namespace }}
  labels: {{- include "windlass.labels" $component | nindent 4 }}
spec:
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [system-cluster-critical, system-node-critical]}
{{- end }}
