# Two 8-pod jobs and eight GPUs. Placed pod by pod, each job can get four GPUs, and neither ever runs.
# With the annotation windlass.dev/min-count, one job gets all eight and the other waits, holding nothing.
#
#   windlass plan examples/two-jobs.yaml
#   cargo xtask sandbox
apiVersion: v1
kind: Node
metadata:
  name: gpu-0
  labels: {kubernetes.io/hostname: gpu-0}
status:
  capacity: {cpu: "48", memory: 384Gi, pods: "110", nvidia.com/gpu: "4"}
  allocatable: {cpu: "48", memory: 384Gi, pods: "110", nvidia.com/gpu: "4"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {kubernetes.io/hostname: gpu-1}
status:
  capacity: {cpu: "48", memory: 384Gi, pods: "110", nvidia.com/gpu: "4"}
  allocatable: {cpu: "48", memory: 384Gi, pods: "110", nvidia.com/gpu: "4"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-a
  annotations:
    windlass.dev/min-count: all
spec:
  parallelism: 8
  completions: 8
  completionMode: Indexed
  template:
    spec:
      schedulerName: windlass
      restartPolicy: Never
      containers:
        - name: worker
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "8", memory: 64Gi}
            limits: {nvidia.com/gpu: "1"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train-b
  annotations:
    windlass.dev/min-count: all
spec:
  parallelism: 8
  completions: 8
  completionMode: Indexed
  template:
    spec:
      schedulerName: windlass
      restartPolicy: Never
      containers:
        - name: worker
          image: registry.k8s.io/pause:3.10
          resources:
            requests: {cpu: "8", memory: 64Gi}
            limits: {nvidia.com/gpu: "1"}
