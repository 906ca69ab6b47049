# A web service on GKE's preemptible nodes. The standard pool holds the system pods, two replicas, and the
# rest when preemptible machines run out. Each zone of a pool is one instance group.
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata: {name: standard}
spec:
  minNodes: 1
  maxNodes: 6
  hourlyPrice: "0.134"
  capacityType: OnDemand
  template:
    labels: {cloud.google.com/gke-nodepool: standard, topology.kubernetes.io/zone: us-central1-a}
    allocatable: {cpu: 3920m, memory: 12Gi, pods: "110"}
  provider:
    gce: {project: shop, zone: us-central1-a, instanceGroup: gke-shop-standard-grp}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata: {name: preemptible-a}
spec:
  minNodes: 0
  maxNodes: 6
  hourlyPrice: "0.040"
  capacityType: Preemptible
  template:
    labels: {cloud.google.com/gke-nodepool: preemptible, cloud.google.com/gke-preemptible: "true", topology.kubernetes.io/zone: us-central1-a}
    taints: [{key: cloud.google.com/gke-preemptible, value: "true", effect: NoSchedule}]
    allocatable: {cpu: 3920m, memory: 12Gi, pods: "110"}
  provider:
    gce: {project: shop, zone: us-central1-a, instanceGroup: gke-shop-preemptible-a-grp}
---
apiVersion: windlass.dev/v1alpha1
kind: NodeGroup
metadata: {name: preemptible-b}
spec:
  minNodes: 0
  maxNodes: 6
  hourlyPrice: "0.040"
  capacityType: Preemptible
  template:
    labels: {cloud.google.com/gke-nodepool: preemptible, cloud.google.com/gke-preemptible: "true", topology.kubernetes.io/zone: us-central1-b}
    taints: [{key: cloud.google.com/gke-preemptible, value: "true", effect: NoSchedule}]
    allocatable: {cpu: 3920m, memory: 12Gi, pods: "110"}
  provider:
    gce: {project: shop, zone: us-central1-b, instanceGroup: gke-shop-preemptible-b-grp}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 12
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web}
      annotations:
        windlass.dev/spot: prefer
        windlass.dev/on-demand-minimum: "2"
    spec:
      schedulerName: windlass
      # GKE gives a pod 15 s when it takes a node back.
      terminationGracePeriodSeconds: 15
      # No selector: that would forbid the fallback.
      tolerations: [{key: cloud.google.com/gke-preemptible, operator: Exists}]
      containers:
        - name: web
          image: nginx:1.29
          ports: [{name: http, containerPort: 80}]
          readinessProbe: {httpGet: {path: /, port: http}}
          resources:
            requests: {cpu: "1", memory: 2Gi}
---
# This paces the moves before the 24-hour limit. It cannot stop a reclaim.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  maxUnavailable: 2
  selector: {matchLabels: {app: web}}
