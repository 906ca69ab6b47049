# What the driver would publish, cut down to two A100s that can be halved, and one L4.
# This is the form of Kubernetes 1.34. Later ones keep the counters in a slice of their own.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu.nvidia.com}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"}}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: mig.nvidia.com}
spec:
  selectors: [{cel: {expression: "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig'"}}]
---
apiVersion: v1
kind: Node
metadata: {name: a100}
status: {allocatable: {cpu: "24", memory: 170Gi}}
---
apiVersion: v1
kind: Node
metadata: {name: l4}
status: {allocatable: {cpu: "8", memory: 32Gi}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: a100}
spec:
  driver: gpu.nvidia.com
  nodeName: a100
  pool: {name: a100, generation: 1, resourceSliceCount: 1}
  sharedCounters:
    - {name: gpu-0, counters: {low: {value: "1"}, high: {value: "1"}}}
    - {name: gpu-1, counters: {low: {value: "1"}, high: {value: "1"}}}
  devices:
    - name: gpu-0
      attributes: {type: {string: gpu}, productName: {string: NVIDIA A100}}
      capacity: {memory: {value: 80Gi}}
      consumesCounters: [{counterSet: gpu-0, counters: {low: {value: "1"}, high: {value: "1"}}}]
    - name: gpu-0-low
      attributes: {type: {string: mig}, profile: {string: 3g.40gb}}
      consumesCounters: [{counterSet: gpu-0, counters: {low: {value: "1"}}}]
    - name: gpu-0-high
      attributes: {type: {string: mig}, profile: {string: 3g.40gb}}
      consumesCounters: [{counterSet: gpu-0, counters: {high: {value: "1"}}}]
    - name: gpu-1
      attributes: {type: {string: gpu}, productName: {string: NVIDIA A100}}
      capacity: {memory: {value: 80Gi}}
      consumesCounters: [{counterSet: gpu-1, counters: {low: {value: "1"}, high: {value: "1"}}}]
    - name: gpu-1-low
      attributes: {type: {string: mig}, profile: {string: 3g.40gb}}
      consumesCounters: [{counterSet: gpu-1, counters: {low: {value: "1"}}}]
    - name: gpu-1-high
      attributes: {type: {string: mig}, profile: {string: 3g.40gb}}
      consumesCounters: [{counterSet: gpu-1, counters: {high: {value: "1"}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: l4}
spec:
  driver: gpu.nvidia.com
  nodeName: l4
  pool: {name: l4, generation: 1, resourceSliceCount: 1}
  devices:
    - name: gpu-0
      attributes: {type: {string: gpu}, productName: {string: NVIDIA L4}}
      capacity: {memory: {value: 24Gi}}
