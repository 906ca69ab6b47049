apiVersion: autoscaling.k8s.io/v1beta2
kind: VerticalPodAutoscaler
metadata: {name: web, namespace: shop, uid: 0b5c, resourceVersion: "81"}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  updatePolicy: {updateMode: Auto}
  resourcePolicy:
    containerPolicies:
      - {containerName: "*", maxAllowed: {memory: 8Gi}}
  startupBoost:
    cpu: {type: Factor, factor: 2}
status:
  conditions: [{type: RecommendationProvided, status: "True"}]
