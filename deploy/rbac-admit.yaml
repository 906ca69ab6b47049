# Written by `cargo xtask generate` from helm/windlass/rules, for installing without Helm.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: windlass-admit
rules:
  # What --admit needs. Keep only the rule for the peer that you replace.
  - apiGroups: [batch] # --admit kueue
    resources: [jobs]
    verbs: [patch]
  - apiGroups: [scheduling.volcano.sh] # --admit volcano
    resources: [podgroups]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: windlass-admit
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: windlass-admit}
subjects:
  - {kind: ServiceAccount, name: windlass, namespace: kube-system}
