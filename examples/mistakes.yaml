# Four mistakes that Kubernetes accepts without a word, for `windlass check` to find.
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {windlass.dev/min-count: all}
spec:
  parallelism: 8
  backoffLimit: 0
  template:
    spec:
      schedulerName: windlass
      restartPolicy: Never
      containers:
        - {name: main, image: train, resources: {limits: {nvidia.com/gpu: 1}}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - {name: main, image: web, readinessProbe: {tcpSocket: {port: 80}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: web
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 10
