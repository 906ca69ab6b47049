# Replicas that would like a small partition of an A100, and will take a whole L4. The classes come with
# NVIDIA's DRA driver.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: small}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          firstAvailable:
            - name: partition
              deviceClassName: mig.nvidia.com
              selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].profile == '3g.40gb'"}}]
            - name: l4
              deviceClassName: gpu.nvidia.com
              selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].productName == 'NVIDIA L4'"}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata: {name: large}
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: gpu.nvidia.com
            selectors: [{cel: {expression: "device.capacity['gpu.nvidia.com'].memory.compareTo(quantity('80Gi')) >= 0"}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: tune}
spec:
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    spec:
      schedulerName: windlass
      restartPolicy: Never
      resourceClaims: [{name: gpu, resourceClaimTemplateName: large}]
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10 # your trainer
          resources: {requests: {cpu: "8", memory: 64Gi}, claims: [{name: gpu}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: embed}
spec:
  replicas: 3
  selector: {matchLabels: {app: embed}}
  template:
    metadata: {labels: {app: embed}}
    spec:
      schedulerName: windlass
      resourceClaims: [{name: gpu, resourceClaimTemplateName: small}]
      containers:
        - name: main
          image: registry.k8s.io/pause:3.10 # your server
          resources: {requests: {cpu: "4", memory: 16Gi}, claims: [{name: gpu}]}
