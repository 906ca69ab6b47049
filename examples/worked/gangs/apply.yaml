# Two teams own half of a pool of 32 GPUs each, and each wants 24.
apiVersion: windlass.dev/v1alpha1
kind: Queue
metadata: {name: speech}
spec:
  resources: {nvidia.com/gpu: {quota: 16}}
---
apiVersion: windlass.dev/v1alpha1
kind: Queue
metadata: {name: vision}
spec:
  resources: {nvidia.com/gpu: {quota: 16}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: speech
  labels: {windlass.dev/queue: speech}
  annotations:
    windlass.dev/min-count: all
    windlass.dev/max-duration: 4h
spec:
  parallelism: 3
  completions: 3
  completionMode: Indexed
  # A preemption is not the job's failure.
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    spec:
      schedulerName: windlass
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: worker
          image: registry.k8s.io/pause:3.10 # your trainer
          resources:
            requests: {cpu: "64", memory: 512Gi}
            limits: {nvidia.com/gpu: "8"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: vision
  labels: {windlass.dev/queue: vision}
  annotations:
    windlass.dev/min-count: all
    windlass.dev/max-duration: 4h
spec:
  parallelism: 3
  completions: 3
  completionMode: Indexed
  # A preemption is not the job's failure.
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    spec:
      schedulerName: windlass
      restartPolicy: Never
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: worker
          image: registry.k8s.io/pause:3.10 # your trainer
          resources:
            requests: {cpu: "64", memory: 512Gi}
            limits: {nvidia.com/gpu: "8"}
