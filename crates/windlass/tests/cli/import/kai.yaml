apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: department
spec:
  resources:
    cpu: {quota: -1, limit: -1, overQuotaWeight: 1}
    memory: {quota: -1, limit: -1, overQuotaWeight: 1}
    gpu: {quota: 8, limit: -1, overQuotaWeight: 1}
---
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: team
spec:
  parentQueue: department
  priority: 200
  preemptMinRuntime: 5m
  reclaimMinRuntime: 10m0s
  resources:
    cpu: {quota: -1, limit: -1, overQuotaWeight: 2}
    memory: {quota: 4096, limit: 8000, overQuotaWeight: 2}
    gpu: {quota: 1.5, limit: 3, overQuotaWeight: 2}
