apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata: {name: Two gangs on one pool}
spec:
  nodes: [{name: "h100-*", hourlyPrice: 55}]
  workloads: [{name: "*", runtime: 3h, checkpointEvery: 30m}]
---
apiVersion: v1
kind: Node
metadata: {name: h100-0}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8"}}
---
apiVersion: v1
kind: Node
metadata: {name: h100-1}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8"}}
---
apiVersion: v1
kind: Node
metadata: {name: h100-2}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8"}}
---
apiVersion: v1
kind: Node
metadata: {name: h100-3}
spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: "96", memory: 768Gi, nvidia.com/gpu: "8"}}
