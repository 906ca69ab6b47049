apiVersion: scheduling.k8s.io/v1alpha2
kind: Workload
metadata:
  name: train
  namespace: default
spec:
  podGroupTemplates:
    - name: workers
      disruptionMode: PodGroup
      schedulingPolicy:
        gang:
          minCount: 3
---
apiVersion: scheduling.k8s.io/v1alpha2
kind: PodGroup
metadata:
  name: train
  namespace: default
  uid: 0c1d
  resourceVersion: "17"
  finalizers: [scheduling.k8s.io/podgroup-protection]
  ownerReferences:
    - {apiVersion: scheduling.k8s.io/v1alpha2, kind: Workload, name: train, uid: 77aa}
spec:
  disruptionMode: PodGroup
  priority: 0
  podGroupTemplateRef:
    workload:
      workloadName: train
      podGroupTemplateName: workers
  schedulingPolicy:
    gang:
      minCount: 3
status:
  conditions:
    - {type: PodGroupScheduled, status: "False", reason: Unschedulable, message: ""}
