# One node with two GPUs that can be shared, and three pods that each ask for half of one.
apiVersion: v1
kind: Node
metadata: {name: n0}
status:
  allocatable: {cpu: "32", memory: 256Gi, pods: "110"}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec:
  selectors:
    - cel: {expression: "device.driver == 'gpu.example.com'"}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: n0}
spec:
  driver: gpu.example.com
  nodeName: n0
  pool: {name: n0, generation: 1, resourceSliceCount: 1}
  devices:
    - {name: gpu-0, allowMultipleAllocations: true, capacity: {memory: {value: 80Gi}}}
    - {name: gpu-1, allowMultipleAllocations: true, capacity: {memory: {value: 80Gi}}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: half}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu
            capacity: {requests: {memory: 40Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: tune}
spec:
  parallelism: 3
  template:
    spec:
      schedulerName: windlass
      restartPolicy: Never
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: half}
      containers:
        - name: main
          image: registry.example.com/tune
          resources:
            claims: [{name: gpu}]
