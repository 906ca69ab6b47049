# What --admit needs. Keep only the rule for the peer that you replace.
{{- if has "kueue" .Values.admit }}
- apiGroups: [batch] # --admit kueue
  resources: [jobs]
  verbs: [patch]
{{- end }}
{{- if has "volcano" .Values.admit }}
- apiGroups: [scheduling.volcano.sh] # --admit volcano
  resources: [podgroups]
  verbs: [patch]
{{- end }}
