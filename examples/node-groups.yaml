# A cluster that starts with no nodes. Training gangs buy H100 nodes and give them back, and a
# service runs on spot L4s in two zones, with on-demand ones to fall back on.
#
#   windlass plan examples/node-groups.yaml
#   windlass simulate examples/node-groups.yaml --compare stock --report nodes.html
apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata: {name: Node groups and spot}
spec:
  duration: 2d
  seed: 1
  nodeGroups:
    - {name: "*", startup: {min: 4m, max: 6m}}
    - {name: "l4-spot-*", notice: 2m, reclaims: [{every: {mean: 5h}}]}
    - {name: l4-spot-a, stock: [{at: 14h, machines: 0}, {at: 20h, machines: 16}]}
  workloads:
    - {name: train, copies: 20, every: {mean: 2h}, runtime: {median: 40m, p95: 4h}}
    - {name: notebook, copies: 90, every: {mean: 30m}, runtime: {median: 10m, p95: 1h}}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata: {name: h100}
spec:
  maxNodes: 16
  hourlyPrice: "55.04"
  template:
    labels: {accelerator: h100}
    allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8"}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata: {name: l4}
spec:
  maxNodes: 12
  hourlyPrice: "0.90"
  template:
    labels: {accelerator: l4, topology.kubernetes.io/zone: a}
    allocatable: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata: {name: l4-spot-a}
spec:
  maxNodes: 12
  hourlyPrice: "0.30"
  capacityType: Spot
  template:
    labels: {accelerator: l4, topology.kubernetes.io/zone: a}
    allocatable: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata: {name: l4-spot-b}
spec:
  maxNodes: 12
  hourlyPrice: "0.30"
  capacityType: Spot
  template:
    labels: {accelerator: l4, topology.kubernetes.io/zone: b}
    allocatable: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations: {windlass.dev/min-count: all}
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: windlass
      restartPolicy: Never
      nodeSelector: {accelerator: h100}
      containers:
        - {name: main, image: trainer, resources: {limits: {cpu: "80", nvidia.com/gpu: "8"}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: notebook}
spec:
  template:
    spec:
      schedulerName: windlass
      restartPolicy: Never
      nodeSelector: {accelerator: h100}
      containers:
        - {name: main, image: notebook, resources: {limits: {cpu: "8", nvidia.com/gpu: "1"}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: chat}
spec:
  replicas: 8
  selector: {matchLabels: {app: chat}}
  template:
    metadata:
      labels: {app: chat}
      annotations: {windlass.dev/spot: prefer, windlass.dev/on-demand-minimum: "1"}
    spec:
      schedulerName: windlass
      nodeSelector: {accelerator: l4}
      containers:
        - {name: main, image: server, resources: {limits: {cpu: "6", nvidia.com/gpu: "1"}}}
