apiVersion: windlass.dev/v1alpha1
kind: Scenario
metadata: {name: vLLM from zero}
spec:
  description: A quiet morning, a busy noon and a quiet evening.
  duration: 12h
  nodeGroups: [{name: l4, startup: 4m}]
  workloads:
    - name: llm
      traffic:
        demand: [0, 0, 5, 30, 70, 100, 60, 25, 5, 0, 0, 0]
        smooth: true
        perReplica: 20
        requestTime: 5s
        loadTime: 2m
        metrics: {requests: demand}
