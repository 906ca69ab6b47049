# The built-in scenario. Try: windlass simulate examples/day.yaml --compare stock --report day.html
apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata:
  name: A day of training and inference
spec:
  description: >-
    Gangs of up to 64 GPUs and hundreds of small experiments arrive at random, on 160 H100s that
    are owned and up to 64 that are rented. Two models scale with traffic that peaks in the
    afternoon, one of them on spot L4s, and their gateway is sized to what it uses. The workload
    is synthetic.
  duration: 24h
  nodes:
    - {name: h100, copies: 20, hourlyPrice: 24}
    - {name: general, hourlyPrice: 1.5}
  nodeGroups:
    - {name: "*", startup: {min: 3m, max: 5m}}
    - {name: "l4-spot-*", notice: 2m, reclaims: [{every: {mean: 6h}}]}
  workloads:
    - name: chat
      traffic:
        demand: [250, 200, 200, 300, 500, 620, 700, 700, 620, 520, 420, 320]
        step: 2h
        smooth: true
        perReplica: 16
        requestTime: 4s
        loadTime: 2m
    - name: chat-large
      traffic:
        demand: [40, 40, 40, 50, 70, 90, 100, 100, 90, 80, 60, 50]
        step: 2h
        smooth: true
        perReplica: 12
        requestTime: 8s
        loadTime: 5m
        metrics: {requests_in_flight: demand}
    - name: gateway
      usage:
        idle: {cpu: 200m, memory: 1Gi}
        full: {cpu: 2, memory: 2Gi}
        load: [0.35, 0.3, 0.3, 0.4, 0.7, 0.9, 1, 1, 0.9, 0.75, 0.6, 0.45]
        step: 2h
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
  labels: {pool: h100}
status:
  allocatable: {nvidia.com/gpu: 8, cpu: 96, memory: 768Gi, pods: 110}
---
apiVersion: v1
kind: Node
metadata:
  name: general
  labels: {pool: general}
status:
  allocatable: {cpu: 32, memory: 128Gi, pods: 110}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata:
  name: rented
spec:
  maxNodes: 8
  hourlyPrice: "40"
  template:
    labels: {pool: h100, rented: "true"}
    allocatable: {nvidia.com/gpu: 8, cpu: 96, memory: 768Gi, pods: 110}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata:
  name: l4
spec:
  maxNodes: 20
  hourlyPrice: "4.60"
  template:
    labels: {pool: l4, topology.kubernetes.io/zone: a}
    allocatable: {nvidia.com/gpu: 4, cpu: 48, memory: 192Gi, pods: 110}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata:
  name: l4-spot-a
spec:
  maxNodes: 10
  hourlyPrice: "1.60"
  capacityType: Spot
  template:
    labels: {pool: l4, topology.kubernetes.io/zone: a}
    allocatable: {nvidia.com/gpu: 4, cpu: 48, memory: 192Gi, pods: 110}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata:
  name: l4-spot-b
spec:
  maxNodes: 10
  hourlyPrice: "1.60"
  capacityType: Spot
  template:
    labels: {pool: l4, topology.kubernetes.io/zone: b}
    allocatable: {nvidia.com/gpu: 4, cpu: 48, memory: 192Gi, pods: 110}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: serving
value: 100
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  replicas: 20
  selector: {matchLabels: {app: chat}}
  template:
    metadata:
      labels: {app: chat}
      annotations: {windlass.dev/spot: prefer}
    spec:
      nodeSelector: {pool: l4}
      containers:
        - name: main
          image: chat
          readinessProbe: {httpGet: {path: /health, port: 8000}}
          resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 40Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chat
spec:
  maxUnavailable: 25%
  selector: {matchLabels: {app: chat}}
---
apiVersion: windlass.dev/v1alpha1
kind: WorkloadScaler
metadata:
  name: chat
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: chat}
  maxReplicas: 80
  inference: {server: vllm, latencyTarget: 1s}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat-large
spec:
  replicas: 4
  selector: {matchLabels: {app: chat-large}}
  template:
    metadata: {labels: {app: chat-large}}
    spec:
      priorityClassName: serving
      containers:
        - name: main
          image: chat-large
          readinessProbe: {httpGet: {path: /health, port: 8000}}
          resources: {limits: {nvidia.com/gpu: 4, cpu: 32, memory: 320Gi}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: chat-large
spec:
  maxUnavailable: 25%
  selector: {matchLabels: {app: chat-large}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: chat-large
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: chat-large}
  maxReplicas: 16
  metrics:
    - type: External
      external:
        metric: {name: requests_in_flight}
        target: {type: AverageValue, averageValue: 10}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 4
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      nodeSelector: {pool: general}
      containers:
        - {name: main, image: gateway, resources: {requests: {cpu: 6, memory: 16Gi}}}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: gateway
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  recommenders: [{name: windlass}]
  updatePolicy: {updateMode: InPlaceOrRecreate}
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
      nodeSelector: {pool: h100}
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
      nodeSelector: {pool: h100}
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
      nodeSelector: {pool: h100}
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
      nodeSelector: {pool: h100}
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
      nodeSelector: {pool: h100}
      containers:
        - {name: main, image: experiment, resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 48Gi}}}
