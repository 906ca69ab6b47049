# A node fails under a gang that must stay in one rack. The gang goes back to its last checkpoint,
# and holds its other GPUs until the node returns. Change checkpointEvery and watch the lost work.
apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata:
  name: A node fails
spec:
  nodes:
    - {name: h100, copies: 8, domains: {rack: 4}}
  workloads:
    - {name: train, runtime: 6h, checkpointEvery: 1h}
  failures:
    - {nodes: h100-1, at: 2h30m, for: 20m}
---
apiVersion: v1
kind: Node
metadata:
  name: h100
status:
  allocatable: {nvidia.com/gpu: 8, cpu: 96, memory: 768Gi, pods: 110}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  parallelism: 4
  completions: 4
  scheduling: # Kubernetes 1.37
    schedulingPolicy: {gang: {}}
    schedulingConstraints: {topology: [{key: rack}]}
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}
