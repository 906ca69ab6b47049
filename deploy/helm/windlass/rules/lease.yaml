- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "windlass.name" . }}]
  verbs: [get, update]
# RBAC cannot confine `create` to a name.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
