# GPUs through Dynamic Resource Allocation: four replicas share one GPU, and two jobs take whole ones.
# One node's driver starts an hour late, so the second job waits. Change the faults and watch the waits.
apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata:
  name: Shared GPUs
spec:
  duration: 4h
  nodes:
    - {name: h100, copies: 2} # each copy gets the node's slices
  workloads:
    - {name: train, copies: 2, at: 1m, runtime: 2h}
  deviceFaults:
    - {pools: h100-1, state: Absent, at: 0, for: 1h}
---
apiVersion: v1
kind: Node
metadata: {name: h100}
status:
  allocatable: {cpu: 96, memory: 768Gi, pods: 110}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: h100}
spec:
  driver: gpu.example.com
  nodeName: h100
  pool: {name: h100, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, allowMultipleAllocations: true, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-1, allowMultipleAllocations: true, capacity: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  extendedResourceName: nvidia.com/gpu # so that the Job needs no claim
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: quarter}
spec:
  spec:
    devices:
      requests:
        - {name: gpu, exactly: {deviceClassName: gpu, capacity: {requests: {memory: 20Gi}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: embed}
spec:
  replicas: 4
  selector: {matchLabels: {app: embed}}
  template:
    metadata: {labels: {app: embed}}
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: quarter}]
      containers:
        - {name: main, image: embed, resources: {claims: [{name: gpu}]}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}
