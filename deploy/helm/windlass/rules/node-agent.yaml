- apiGroups: [""]
  resources: [nodes]
  verbs: [get, patch]
