apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: h100
spec:
  nodeLabels:
    nvidia.com/gpu.product: H100
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: l4
spec:
  nodeLabels:
    nvidia.com/gpu.product: L4
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata:
  name: lab
spec:
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: h100
          resources:
            - name: nvidia.com/gpu
              nominalQuota: 2
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: vision
spec:
  cohortName: lab
  namespaceSelector: {}
  queueingStrategy: StrictFIFO
  fairSharing:
    weight: 2
  preemption:
    reclaimWithinCohort: Any
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [memory, nvidia.com/gpu]
      flavors:
        - name: h100
          resources:
            - name: memory
              nominalQuota: 64Gi
            - name: nvidia.com/gpu
              nominalQuota: 4
              borrowingLimit: 1
              lendingLimit: 3
---
apiVersion: kueue.x-k8s.io/v1beta1
kind: ClusterQueue
metadata:
  name: speech
spec:
  cohort: lab
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: audio
  admissionChecks: [capacity]
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: l4
          resources:
            - name: nvidia.com/gpu
              nominalQuota: 2
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: images
spec:
  clusterQueue: vision
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: main
  namespace: audio
spec:
  clusterQueue: speech
