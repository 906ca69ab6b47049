# WorkloadScalers. Windlass starts without these rules; a scaler then says what it lacks.
- apiGroups: [windlass.dev]
  resources: [workloadscalers]
  verbs: [list, watch]
- apiGroups: [windlass.dev]
  resources: [workloadscalers/status]
  verbs: [patch]
- apiGroups: [autoscaling]
  resources: [horizontalpodautoscalers]
  verbs: [list, watch]
- apiGroups: [keda.sh]
  resources: [scaledobjects]
  verbs: [list, watch]
- apiGroups: [metrics.k8s.io]
  resources: [pods]
  verbs: [list]
- apiGroups: [custom.metrics.k8s.io, external.metrics.k8s.io]
  resources: ["*"]
  verbs: [get, list]
# Each kind in --scale-targets needs such a pair.
{{- range .Values.scaleTargets }}
{{- $target := splitn "." 2 . }}
- apiGroups: [{{ $target._1 | default "" | quote }}]
  resources: [{{ $target._0 }}]
  verbs: [get]
- apiGroups: [{{ $target._1 | default "" | quote }}]
  resources: [{{ $target._0 }}/scale]
  verbs: [get, update]
{{- end }}
