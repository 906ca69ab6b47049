{{- if and .Values.nodeAgent.enabled (not .Values.dryRun) }}
{{- $name := printf "%s-node-agent" (include "windlass.name" .) }}
{{- $component := list . "node-agent" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
{{- include "windlass.role" (dict "root" . "suffix" "-node-agent" "account" "-node-agent" "rules" (.Files.Get "rules/node-agent.yaml")) }}
---
# RBAC would let each agent change anything on any node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "windlass.labels" $component | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [nodes]}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    - name: notices
      expression: '["windlass.dev/reclaim-at", "windlass.dev/reclaim-risk"]'
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - expression: object.metadata.name in request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([])
      message: the node agent may change only the node that its pod runs on
    - expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.before.all(key, key in variables.notices || key in variables.after) &&
        variables.after.all(key, key in variables.notices || (key in variables.before && variables.before[key] == variables.after[key]))
      message: the node agent may change only the annotations that announce a reclaim
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "windlass.labels" $component | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "windlass.labels" $component | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "windlass.selector" $component | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "windlass.labels" $component | nindent 8 }}
    spec:
      {{- include "windlass.pod" . | nindent 6 }}
      {{- include "windlass.nodeSelector" .Values.nodeAgent.nodeSelector | nindent 6 }}
      serviceAccountName: {{ $name }}
      priorityClassName: system-node-critical
      # GKE's metadata proxy and the hop limit of IMDSv2 hide the notice from other pods.
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          {{- include "windlass.container" . | nindent 10 }}
          args:
            - node-agent
            - --log-format={{ .Values.logFormat }}
            - --cloud={{ required "nodeAgent.enabled needs cloud: gce, aws or azure" .Values.cloud }}
            - --metadata-url=http://169.254.169.254
            - --node=$(NODE_NAME)
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          resources: {{ toJson .Values.nodeAgent.resources }}
{{- end }}
