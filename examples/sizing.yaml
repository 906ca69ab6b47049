# windlass simulate examples/sizing.yaml --compare stock
#
# One service asks for far more than it uses. Another is killed for lack of memory until it gets more.
apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata: {name: Two services of the wrong size}
spec:
  duration: 4d
  nodes: [{name: cpu, copies: 3}]
  workloads:
    - name: gateway
      usage:
        idle: {cpu: 200m, memory: 2Gi}
        full: {cpu: 2, memory: 3Gi}
        load: [0.2, 0.2, 0.6, 0.9, 1, 0.8, 0.6, 0.3]
        step: 3h
    - name: indexer
      usage:
        full: {cpu: 1, memory: 6Gi}
---
apiVersion: v1
kind: Node
metadata: {name: cpu}
status:
  allocatable: {cpu: 16, memory: 64Gi, pods: 110}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gateway}
spec:
  replicas: 6
  selector: {matchLabels: {app: gateway}}
  template:
    metadata: {labels: {app: gateway}}
    spec:
      containers:
        - name: proxy
          image: example.com/gateway
          resources: {requests: {cpu: 4, memory: 8Gi}, limits: {memory: 8Gi}}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: gateway}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  updatePolicy: {updateMode: InPlaceOrRecreate}
  resourcePolicy: {containerPolicies: [{containerName: "*", maxAllowed: {cpu: 8, memory: 32Gi}}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: indexer}
spec:
  replicas: 2
  selector: {matchLabels: {app: indexer}}
  template:
    metadata: {labels: {app: indexer}}
    spec:
      containers:
        - name: indexer
          image: example.com/indexer
          resources: {requests: {cpu: 1, memory: 4Gi}, limits: {memory: 4Gi}}
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata: {name: indexer}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: indexer}
  updatePolicy: {updateMode: InPlaceOrRecreate}
  resourcePolicy: {containerPolicies: [{containerName: "*", maxAllowed: {cpu: 8, memory: 32Gi}}]}
