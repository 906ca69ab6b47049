apiVersion: v1
kind: ConfigMap
metadata: {name: adapter-config, namespace: monitoring}
data:
  config.yaml: |
    rules:
    - seriesQuery: '{__name__=~"^http_.*_total$",namespace!=""}'
      resources: {template: <<.Resource>>}
      name: {matches: "^(.*)_total$", as: "${1}_per_second"}
      metricsQuery: sum(rate(<<.Series>>{<<.LabelMatchers>>,code="200"}[2m])) by (<<.GroupBy>>)
    - seriesQuery: 'vllm:time_to_first_token_seconds_sum{kubernetes_pod_name!=""}'
      resources:
        overrides:
          kubernetes_namespace: {resource: namespace}
          kubernetes_pod_name: {resource: pods}
      name: {as: ttft_seconds}
      metricsQuery: |
        sum by (<<.GroupBy>>) (rate(<<.Series>>{<<.LabelMatchers>>}[1m]))
        / sum by (<<.GroupBy>>) (rate(vllm:time_to_first_token_seconds_count{<<.LabelMatchers>>}[1m]))
    externalRules:
    - seriesQuery: queue_depth
      resources: {namespaced: false}
      metricsQuery: sum(<<.Series>>{<<.LabelMatchers>>}) by (queue)
---
apiVersion: autoscaling/v2beta2
kind: HorizontalPodAutoscaler
metadata: {name: llm, namespace: chat}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: llm}
  maxReplicas: 10
  metrics:
  - type: Pods
    pods: {metric: {name: ttft_seconds}, target: {type: AverageValue, averageValue: 500m}}
  - type: Object
    object:
      describedObject: {apiVersion: v1, kind: Service, name: gate}
      metric: {name: http_requests_per_second}
      target: {type: Value, value: 100}
  - type: External
    external: {metric: {name: queue_depth}, target: {type: AverageValue, averageValue: 5}}
  - type: External
    external: {metric: {name: pubsub.googleapis.com|backlog}, target: {type: Value, value: 5}}
---
apiVersion: autoscaling/v1
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 4
  targetCPUUtilizationPercentage: 50
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: keda-hpa-worker
  ownerReferences: [{apiVersion: keda.sh/v1alpha1, kind: ScaledObject, name: worker, uid: u}]
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
  maxReplicas: 4
