# Jobs and traffic replayed from CSV. Each row of jobs.csv is a copy of the Job below.
apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata:
  name: Replayed traces
spec:
  nodes:
    - {name: h100, copies: 4, hourlyPrice: 24}
  workloads:
    - name: train
      trace: {file: jobs.csv}
    - name: chat
      traffic:
        perReplica: 25
        trace: {file: requests.csv, columns: {demand: requests_per_second}}
---
apiVersion: v1
kind: Node
metadata:
  name: h100
status:
  allocatable: {nvidia.com/gpu: 8, cpu: 96, memory: 768Gi, pods: 110}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  annotations: {windlass.dev/min-count: all}
spec:
  parallelism: 1
  completions: 1
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: train, resources: {limits: {nvidia.com/gpu: 1, cpu: 8, memory: 64Gi}}}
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
