# A model server that scales on its latency target, from no replica and no GPU node.
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata: {name: l4}
spec:
  minNodes: 0
  maxNodes: 8
  hourlyPrice: "0.98"
  # With no node to learn from, the template says what one will look like.
  template:
    labels: {pool: l4}
    taints: [{key: nvidia.com/gpu, effect: NoSchedule}]
    allocatable: {cpu: "7", memory: 28Gi, pods: "110", nvidia.com/gpu: "1"}
  provider: {clusterAPI: {namespace: default, machineDeployment: l4}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: llm}
spec:
  selector: {matchLabels: {app: llm}}
  template:
    metadata: {labels: {app: llm}}
    spec:
      schedulerName: windlass
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: vllm
          image: vllm/vllm-openai:v0.11.0
          args: [--model=Qwen/Qwen2.5-7B-Instruct, --max-model-len=8192]
          ports: [{name: http, containerPort: 8000}]
          readinessProbe: {httpGet: {path: /health, port: http}, periodSeconds: 5}
          resources:
            requests: {cpu: "6", memory: 24Gi}
            limits: {nvidia.com/gpu: "1"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: llm}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: llm}}
---
apiVersion: windlass.dev/v1alpha1
kind: WorkloadScaler
metadata: {name: llm}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: llm}
  minReplicas: 0
  maxReplicas: 8
  # While replicas run, Windlass reads their queues and latency itself.
  inference: {server: vllm, latencyTarget: 2s, port: 8000}
  # At zero there is no pod to ask, so the gateway's count of requests wakes it. Use your gateway's metric.
  metrics:
    - type: External
      external: {metric: {name: requests}, target: {type: AverageValue, averageValue: "100"}}
  sources:
    - metric: requests
      prometheus: {query: 'sum(gateway_requests_in_flight{backend="llm"}) or vector(0)'}
