# A small cluster that uses many of the values that we parse, for fuzz.rs to damage.
apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata: {name: fuzz}
spec:
  seed: 1
  duration: 20m
  apiErrorRate: 0.1
  delays: {api: 10ms, podStart: 5s, podStop: 5s, volume: 1s, device: 1s}
  nodes: [{name: gpu, copies: 2, domains: {rack: 2}, hourlyPrice: 30}]
  workloads:
    - {name: train, at: 1m, copies: 2, every: {mean: 2m}, runtime: {median: 5m, p95: 9m}, checkpointEvery: 2m}
    - {name: web, traffic: {demand: [1, 3], perReplica: 1, step: 10m}}
    - {name: lone, runtime: {min: 1m, max: 4m}}
  failures: [{nodes: "gpu-*", at: 8m, for: 2m}, {nodes: gpu-1, every: 9m, for: 1m}]
  deviceFaults: [{pools: "*", devices: share, state: Unhealthy, at: 6m, for: 3m}]
  nodeGroups: [{name: spare, startup: 1m, neverJoin: 0.1, stock: [{at: 0, machines: 1}], reclaims: [{at: 12m, machines: 1}], notice: 30s}]
---
apiVersion: v1
kind: Node
metadata:
  name: gpu
  annotations:
    quarantine.windlass.dev/old: v1:gpu.example.com/gpu/old
    windlass.dev/heard-health-reports: v1:uid@gpu.example.com/gpu/old
status: {allocatable: {cpu: 16, memory: 64Gi, pods: 20, nvidia.com/gpu: 4}}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata: {name: spare}
spec:
  minNodes: 0
  maxNodes: 2
  hourlyPrice: "20"
  capacityType: Spot
  template: {labels: {rack: spare}, allocatable: {cpu: 16, memory: 64Gi, pods: 20, nvidia.com/gpu: 4}}
  provider: {clusterAPI: {namespace: default, machineDeployment: spare}}
---
apiVersion: windlass.dev/v1alpha1
kind: Queue
metadata: {name: default}
spec:
  weight: 2
  allowedNamespaces: [default]
  resources: {nvidia.com/gpu: {reserved: 1, quota: 8, limit: 16}, cpu: {quota: 8}}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: gpu}
spec:
  driver: gpu.example.com
  nodeName: gpu
  pool: {name: gpu, generation: 1, resourceSliceCount: 1}
  sharedCounters: [{name: set, counters: {memory: {value: 40Gi}}}]
  devices:
    - name: share
      allowMultipleAllocations: true
      attributes: {index: {int: 0}, driver: {version: 1.2.3}}
      capacity: {memory: {value: 80Gi, requestPolicy: {default: 8Gi, validRange: {min: 8Gi, step: 4Gi, max: 80Gi}}}}
      nodeAllocatableResources: {memory: {mapping: {capacityKey: memory, capacityMultiplier: 100m}}, cpu: {overhead: {perPod: 1, perContainer: 1}}}
    - name: part
      attributes: {index: {int: 1}, driver: {version: 1.2.3}}
      capacity: {memory: {value: 20Gi}}
      consumesCounters: [{counterSet: set, counters: {memory: {value: 20Gi}}}]
      taints: [{key: hot, effect: NoExecute}]
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata: {name: gpu}
spec: {selectors: [{cel: {expression: "device.attributes['gpu.example.com'].index >= 0"}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: part}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu
            count: 1
            capacity: {requests: {memory: 20Gi}}
            tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 900}]
      constraints: [{matchAttribute: gpu.example.com/driver}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 50%, selector: {matchLabels: {app: web}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, creationTimestamp: "2026-01-01T00:00:00Z"}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {windlass.dev/movable: "true"}}
    spec:
      resourceClaims: [{name: gpu, resourceClaimTemplateName: part}]
      topologySpreadConstraints:
        - {maxSkew: 1, minDomains: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: web}}}
      containers: [{name: main, resources: {requests: {cpu: 500m, memory: 1Gi}, claims: [{name: gpu}]}}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {windlass.dev/queue: default}
  annotations: {windlass.dev/min-count: all, windlass.dev/topology-key: rack, windlass.dev/disruption-mode: All}
spec:
  parallelism: 2
  completions: 2
  backoffLimit: 6
  activeDeadlineSeconds: 3600
  template:
    spec:
      priority: 10
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 50, preference: {matchExpressions: [{key: size, operator: Gt, values: ["1"]}]}}
      initContainers: [{name: side, restartPolicy: Always, resources: {requests: {cpu: 1}}}]
      containers: [{name: main, resources: {limits: {cpu: 2, memory: 8Gi, nvidia.com/gpu: 3}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: running
  creationTimestamp: "2026-01-01T00:00:00Z"
  labels: {windlass.dev/gang: pair}
  annotations:
    windlass.dev/min-count: "2"
    windlass.dev/started-with: "2"
    windlass.dev/deleted-successes: "0"
    windlass.dev/charged-to: default
    windlass.dev/max-duration: 10m
spec:
  nodeName: gpu-0
  terminationGracePeriodSeconds: 30
  containers: [{name: main, resources: {limits: {cpu: 1, memory: 1Gi, nvidia.com/gpu: 1}}}]
status: {phase: Running, startTime: "2026-01-01T00:00:00Z"}
---
apiVersion: v1
kind: Pod
metadata:
  name: lone
  labels: {windlass.dev/gang: pair}
  annotations: {windlass.dev/min-count: "2", windlass.dev/max-duration: 10m, windlass.dev/preemptible: "true"}
spec:
  overhead: {cpu: 100m}
  containers: [{name: main, ports: [{hostPort: 80}], resources: {limits: {memory: 1Gi, nvidia.com/gpu: 1}}}]
