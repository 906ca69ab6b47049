{{- define "windlass.name" -}}
{{ contains "windlass" .Release.Name | ternary .Release.Name (printf "%s-windlass" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{/* These two take the root and a component. */}}
{{- define "windlass.selector" -}}
app.kubernetes.io/name: windlass
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "windlass.labels" -}}
{{ include "windlass.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end }}

{{- define "windlass.container" -}}
{{- if regexMatch ":[^/]*$" .Values.image.repository }}{{ fail "image.repository has a tag; put that in image.tag" }}{{ end -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{- define "windlass.pod" -}}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "windlass.nodeSelector" -}}
nodeSelector: {{ merge (dict) . (dict "kubernetes.io/os" "linux") | toJson }}
{{- end }}

{{- define "windlass.lease" -}}
- --lease-name={{ include "windlass.name" . }}
- --lease-namespace={{ .Values.leaseNamespace }}
{{- end }}

{{/*
A role and its binding. Takes root and rules, which is YAML text; optionally the suffixes of the
role's name and of the account's, the namespace of a Role, and annotations. A dry run gets only the
verbs that read.
*/}}
{{- define "windlass.role" }}
{{- $name := include "windlass.name" .root }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := printf "name: %s%s" $name (.suffix | default "") }}
{{- with .namespace }}{{ $metadata = printf "%s\nnamespace: %s" $metadata . }}{{ end }}
{{- with .annotations }}{{ $metadata = printf "%s\nannotations: %s" $metadata (toJson .) }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- $metadata | nindent 2 }}
rules:
{{- if .root.Values.dryRun }}
  {{- range fromYamlArray .rules }}
  {{- $reads := without .verbs "create" "update" "patch" "delete" }}
  {{- if $reads }}
  - {{ set . "verbs" $reads | toJson }}
  {{- end }}
  {{- end }}
{{- else }}
  {{- trim .rules | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}{{ .suffix }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}{{ .account }}, namespace: {{ .root.Release.Namespace }}}
{{- end }}
