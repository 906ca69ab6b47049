apiVersion: v1
kind: Node
metadata: {name: steady}
status: {allocatable: {cpu: "64", pods: "110", nvidia.com/gpu: "8"}, nodeInfo: {kubeletVersion: v1.36.2}}
---
apiVersion: v1 # finds gpu-pool-untainted kubelet-roll
kind: Node
metadata: {name: cheap, labels: {cloud.google.com/gke-preemptible: "true"}}
spec: {taints: [{key: cloud.google.com/gke-preemptible, value: "true", effect: NoSchedule}]}
status: {allocatable: {cpu: "64", pods: "110", nvidia.com/gpu: "8"}, nodeInfo: {kubeletVersion: v1.33.1-gke.100}}
---
apiVersion: apps/v1 # finds no-readiness-probe no-pdb
kind: Deployment
metadata: {name: bare}
spec:
  selector: {matchLabels: {app: bare}}
  template: {metadata: {labels: {app: bare}}, spec: {containers: [{name: app, image: app}]}}
---
apiVersion: autoscaling/v2beta2 # finds removed-api utilization-without-requests extreme-target scales-on-memory hpa-and-vpa
kind: HorizontalPodAutoscaler
metadata: {name: bare}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: bare}
  maxReplicas: 10
  metrics:
    - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 99}}}
    - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}
---
apiVersion: autoscaling.k8s.io/v1 # finds no-upper-bound
kind: VerticalPodAutoscaler
metadata: {name: bare}
spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: bare}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: sound}
spec:
  selector: {matchLabels: {app: sound}}
  template:
    metadata: {labels: {app: sound}}
    spec:
      containers: [{name: app, image: app, readinessProbe: {tcpSocket: {port: 80}}, resources: {limits: {cpu: "1"}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: sound}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: sound}}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: sound}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sound}, maxReplicas: 10, targetCPUUtilizationPercentage: 70}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: sound}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: sound}
  resourcePolicy: {containerPolicies: [{containerName: "*", controlledResources: [memory], maxAllowed: {memory: 8Gi}}]}
---
apiVersion: autoscaling/v2 # finds scales-on-latency unknown-vllm-metric no-upper-bound
kind: HorizontalPodAutoscaler
metadata: {name: llm}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: elsewhere}
  maxReplicas: 5000
  metrics: [{type: Pods, pods: {metric: {name: vllm_request_latency_seconds}, target: {type: AverageValue, averageValue: "1"}}}]
---
apiVersion: windlass.dev/v1alpha1
kind: WorkloadScaler
metadata: {name: queued}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}
  maxReplicas: 5
  metrics: [{type: External, external: {metric: {name: vllm_load}, target: {type: AverageValue, averageValue: "9"}}}]
  sources: [{metric: vllm_load, prometheus: {query: 'sum(vllm:num_requests_waiting{job="vllm_server"})'}}]
---
apiVersion: v1 # finds unknown-vllm-metric
kind: ConfigMap
metadata: {name: adapter}
data:
  config.yaml: |
    rules: [{seriesQuery: 'vllm:e2e_request_latency_seconds{pod!=""}', metricsQuery: 'avg(<<.Series>>)'}]
---
apiVersion: windlass.dev/v1alpha1 # finds no-upper-bound
kind: WorkloadScaler
metadata: {name: endless}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}}
---
apiVersion: windlass.dev/v1alpha1 # finds invalid
kind: WorkloadScaler
metadata: {name: upside-down}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}, minReplicas: 3, maxReplicas: 2}
---
apiVersion: apps/v1 # finds spot-without-toleration grace-too-long
kind: Deployment
metadata: {name: thrifty}
spec:
  selector: {matchLabels: {app: thrifty}}
  template:
    metadata: {labels: {app: thrifty}}
    spec: {nodeSelector: {cloud.google.com/gke-preemptible: "true"}, containers: [{name: app, image: app}]}
---
apiVersion: policy/v1 # finds pdb-against-reclaim
kind: PodDisruptionBudget
metadata: {name: thrifty}
spec: {minAvailable: 1, selector: {matchLabels: {app: thrifty}}}
---
apiVersion: policy/v1beta1 # finds removed-api
kind: PodDisruptionBudget
metadata: {name: old}
---
apiVersion: batch/v1 # finds gang-never-fits preemption-fails-job
kind: Job
metadata: {name: huge, annotations: {windlass.dev/min-count: all}}
spec:
  parallelism: 4
  podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: NotIn, values: [42]}}]}
  template:
    spec: {schedulerName: windlass, restartPolicy: Never, containers: [{name: a, resources: {limits: {nvidia.com/gpu: "8"}}}]}
---
# It fits once the running gang has gone and the group has grown.
apiVersion: batch/v1
kind: Job
metadata: {name: large, annotations: {windlass.dev/min-count: all}}
spec:
  parallelism: 3
  backoffLimit: 0
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template:
    spec: {schedulerName: windlass, restartPolicy: Never, containers: [{name: a, resources: {limits: {nvidia.com/gpu: "8"}}}]}
---
apiVersion: v1 # finds gang-below-minimum two-schedulers
kind: Pod
metadata: {name: half-0, labels: {windlass.dev/gang: half}, annotations: {windlass.dev/min-count: "2"}}
spec: {nodeName: steady, containers: [{name: a, resources: {limits: {nvidia.com/gpu: "4"}}}]}
status: {phase: Running}
---
apiVersion: windlass.dev/v1alpha1 # finds two-autoscalers
kind: NodeGroup
metadata: {name: gpu}
spec:
  maxNodes: 2
  template: {allocatable: {cpu: "64", nvidia.com/gpu: "8"}}
  provider: {clusterAPI: {namespace: default, machineDeployment: gpu}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: gpu, annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "8"}}
---
apiVersion: batch/v1 # finds implicit-gang
kind: Job
metadata: {name: indexed}
spec:
  {parallelism: 2, completions: 2, completionMode: Indexed, template: {spec: {restartPolicy: Never, containers: [{name: a}]}}}
---
apiVersion: scheduling.k8s.io/v1alpha2 # finds v1alpha2
kind: PodGroup
metadata: {name: alpha}
spec: {schedulingPolicy: {gang: {minCount: 2}}}
---
apiVersion: v1 # finds removed-gate removed-admission-plugin v1alpha2 missing-gate
kind: Pod
metadata: {name: kube-apiserver, namespace: kube-system}
spec:
  containers:
    - name: kube-apiserver
      command:
        - kube-apiserver
        - --feature-gates=GenericWorkload=true,GangScheduling=true
        - --feature-gates
        - WorkloadWithJob=true,DRAWorkloadResourceClaims=true
        - --enable-admission-plugins=NodeRestriction,PodGroupWorkloadExists
        - --runtime-config=scheduling.k8s.io/v1alpha2=true
---
apiVersion: kubeadm.k8s.io/v1beta4 # finds missing-gate
kind: ClusterConfiguration
scheduler: {extraArgs: [{name: feature-gates, value: "CompositePodGroup=true"}]}
---
apiVersion: kubelet.config.k8s.io/v1beta1 # finds kubelet-roll
kind: KubeletConfiguration
featureGates: {}
---
apiVersion: v1 # finds ignored-key
kind: Pod
metadata: {name: misspelt, annotations: {windlass.dev/topologykey: rack}}
spec: {containers: [{name: a}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: keys-everywhere, annotations: {windlass.dev/movable: "true"}, labels: {windlass.dev/queue: a}}
spec:
  replicas: 2000000
  selector: {matchLabels: {app: keys}}
  template:
    metadata: {labels: {app: keys}, annotations: {windlass.dev/movable: "true", windlass.dev/queue: a}}
    spec: {containers: [{name: a}]}
