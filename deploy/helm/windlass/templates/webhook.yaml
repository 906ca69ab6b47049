{{- if and .Values.webhook.enabled (not .Values.dryRun) }}
{{- $name := printf "%s-webhook" (include "windlass.name" .) }}
{{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
{{- $labels := include "windlass.labels" (list . "webhook") }}
{{- $tls := dict }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector: {{- include "windlass.selector" (list . "controller") | nindent 4 }}
  ports: [{name: webhook, port: 443, targetPort: webhook}]
---
{{- if .Values.webhook.certManager }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
spec:
  secretName: {{ $name }}
  dnsNames: [{{ $host }}]
  issuerRef: {name: {{ $name }}}
{{- else }}
{{- /* An upgrade keeps the certificate, which the running pods still serve. */}}
{{- $tls = (lookup "v1" "Secret" .Release.Namespace $name).data }}
{{- if not $tls }}
{{- $authority := genCA $name 3650 }}
{{- $issued := genSignedCert $name nil (list $host) 3650 $authority }}
{{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- $labels | nindent 4 }}
type: kubernetes.io/tls
data: {{ toJson $tls }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ $name }}
  labels: {{- $labels | nindent 4 }}
  {{- if .Values.webhook.certManager }}
  annotations: {cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $name }}}
  {{- end }}
webhooks:
  - name: sizing.windlass.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: {{ $name }}, namespace: {{ .Release.Namespace }}, path: /size}
      {{- with get $tls "ca.crt" }}
      caBundle: {{ . }}
      {{- end }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: {{ list "kube-system" .Release.Namespace | uniq | toJson }}}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      # Before it evicts a pod to resize it, the leader tries the webhook with a dry run of one of these.
      - {operations: [CREATE], apiGroups: [autoscaling.k8s.io], apiVersions: [v1], resources: [verticalpodautoscalercheckpoints]}
{{- end }}
