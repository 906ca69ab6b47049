# The built-in scenario. Try: windlass simulate examples/day.yaml --compare stock --report day.html
apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata:
  name: A day of training and inference
spec:
  description: >-
    256 GPUs serve two models whose traffic peaks in the afternoon, while gangs of up to 64 GPUs
    and hundreds of small experiments arrive at random. Together they ask for about four fifths of
    the day's GPU time. The workload is synthetic.
  duration: 24h
  nodes:
    - {name: h100, copies: 32, hourlyPrice: 24}
  workloads:
    - name: chat
      traffic: {step: 2h, perReplica: 10, demand: [250, 200, 200, 300, 500, 620, 700, 700, 620, 520, 420, 320]}
    - name: chat-large
      traffic: {step: 2h, perReplica: 10, demand: [40, 40, 40, 50, 70, 90, 100, 100, 90, 80, 60, 50]}
    - {name: pretrain, copies: 5, every: {mean: 4h}, runtime: {min: 3h, max: 5h}, checkpointEvery: 30m}
    - {name: distill, copies: 10, every: {mean: 2h}, runtime: {min: 1h, max: 3h}, checkpointEvery: 30m}
    - {name: finetune, copies: 30, every: {mean: 40m}, runtime: {median: 1h, p95: 4h}, checkpointEvery: 30m}
    - {name: evaluate, copies: 60, every: {mean: 20m}, runtime: {min: 10m, max: 50m}}
    - {name: experiment, copies: 500, every: {mean: 150s}, runtime: {median: 20m, p95: 3h}}
  failures:
    - {nodes: "h100-*", every: {mean: 8h}, for: 1h}
---
apiVersion: v1
kind: Node
metadata:
  name: h100
status:
  allocatable: {nvidia.com/gpu: 8, cpu: 96, memory: 768Gi, pods: 110}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  selector: {matchLabels: {app: chat}}
  template:
    metadata: {labels: {app: chat}}
    spec:
      containers:
        - {name: main, image: chat, resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 64Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat-large
spec:
  selector: {matchLabels: {app: chat-large}}
  template:
    metadata: {labels: {app: chat-large}}
    spec:
      containers:
        - {name: main, image: chat-large, resources: {limits: {nvidia.com/gpu: 4, cpu: 32, memory: 320Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
  annotations: {windlass.dev/min-count: all}
spec:
  parallelism: 8
  completions: 8
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: pretrain, resources: {limits: {nvidia.com/gpu: 8, cpu: 88, memory: 704Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: distill
  annotations: {windlass.dev/min-count: all}
spec:
  parallelism: 4
  completions: 4
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: distill, resources: {limits: {nvidia.com/gpu: 8, cpu: 88, memory: 704Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: finetune
  annotations: {windlass.dev/min-count: all}
spec:
  parallelism: 2
  completions: 2
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: finetune, resources: {limits: {nvidia.com/gpu: 8, cpu: 64, memory: 512Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  annotations: {windlass.dev/min-count: all}
spec:
  parallelism: 2
  completions: 2
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: evaluate, resources: {limits: {nvidia.com/gpu: 2, cpu: 16, memory: 128Gi}}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: experiment
spec:
  parallelism: 1
  completions: 1
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: experiment, resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 48Gi}}}
