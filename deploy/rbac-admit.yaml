# What `windlass run --admit` needs beyond rbac.yaml. Keep only the rule for the peer you replace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: windlass-admit
rules:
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
