# Placed one pod at a time, two gangs each get part of the room and neither ever starts.
# Try: windlass simulate examples/deadlock.yaml --compare stock
apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata:
  name: Two gangs, room for one
spec:
  nodes:
    - {name: h100, copies: 4, hourlyPrice: 24}
  workloads:
    # Their pods trickle in side by side, as from two slow operators.
    - {name: red, copies: 4, every: 10s, runtime: 2h}
    - {name: blue, copies: 4, every: 10s, runtime: 2h, at: 5s}
---
apiVersion: v1
kind: Node
metadata:
  name: h100
status:
  allocatable: {nvidia.com/gpu: 8, cpu: 96, memory: 768Gi, pods: 110}
---
apiVersion: v1
kind: Pod
metadata:
  name: red
  labels: {windlass.dev/gang: red}
  annotations: {windlass.dev/min-count: "4"}
spec:
  containers:
    - {name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}
---
apiVersion: v1
kind: Pod
metadata:
  name: blue
  labels: {windlass.dev/gang: blue}
  annotations: {windlass.dev/min-count: "4"}
spec:
  containers:
    - {name: main, image: train, resources: {limits: {nvidia.com/gpu: 8}}}
