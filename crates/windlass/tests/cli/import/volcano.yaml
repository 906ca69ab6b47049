apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: root
spec:
  weight: 1
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  parent: root
  weight: 3
  priority: 5
  reclaimable: false
  guarantee:
    resource:
      nvidia.com/gpu: 1
  deserved:
    cpu: 1500m
    nvidia.com/gpu: 2
  capability:
    nvidia.com/gpu: 3
  affinity:
    nodeGroupAffinity:
      requiredDuringSchedulingIgnoredDuringExecution: [fast]
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: retired
spec:
  dequeueStrategy: fifo
status:
  state: Closed
