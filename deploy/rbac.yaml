# Written by `cargo xtask generate` from helm/windlass/rules, for installing without Helm.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: windlass
  namespace: kube-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: windlass-declarations
rules:
  # Workloads and other projects' groups. Windlass starts without any of these rules, and warns.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.run.ai]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduler.grove.io]
    resources: [podgangs]
    verbs: [get, list, watch]
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list, watch]
  - apiGroups: [kubeflow.org]
    resources: [mpijobs, pytorchjobs]
    verbs: [get, list, watch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list, watch]
  - apiGroups: [ray.io]
    resources: [rayclusters]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: windlass-nodes
rules:
  # Node groups. Windlass schedules without these rules; drop those of providers that you do not use.
  - apiGroups: [windlass.dev]
    resources: [nodegroups]
    verbs: [get, list, watch]
  - apiGroups: [windlass.dev]
    resources: [nodegroups/status]
    verbs: [update]
  - apiGroups: [windlass.dev]
    resources: [nodepolicies]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  # Cluster API.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments, machinepools]
    verbs: [get]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments/scale, machinepools/scale]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [list, watch, patch, delete]
  # The capacity of a machine template, whose kind depends on the infrastructure provider.
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: ["*"]
    verbs: [get]
  # Whether Cluster Autoscaler is running too.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get]
  # ProvisioningRequest.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: windlass-replicas
rules:
  # WorkloadScalers. Windlass starts without these rules; a scaler then says what it lacks.
  - apiGroups: [windlass.dev]
    resources: [workloadscalers]
    verbs: [list, watch]
  - apiGroups: [windlass.dev]
    resources: [workloadscalers/status]
    verbs: [patch]
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [keda.sh]
    resources: [scaledobjects]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  - apiGroups: [custom.metrics.k8s.io, external.metrics.k8s.io]
    resources: ["*"]
    verbs: [get, list]
  # Each kind in --scale-targets needs such a pair.
  - apiGroups: ["apps"]
    resources: [deployments]
    verbs: [get]
  - apiGroups: ["apps"]
    resources: [deployments/scale]
    verbs: [get, update]
  - apiGroups: ["apps"]
    resources: [statefulsets]
    verbs: [get]
  - apiGroups: ["apps"]
    resources: [statefulsets/scale]
    verbs: [get, update]
  - apiGroups: ["apps"]
    resources: [replicasets]
    verbs: [get]
  - apiGroups: ["apps"]
    resources: [replicasets/scale]
    verbs: [get, update]
  - apiGroups: ["leaderworkerset.x-k8s.io"]
    resources: [leaderworkersets]
    verbs: [get]
  - apiGroups: ["leaderworkerset.x-k8s.io"]
    resources: [leaderworkersets/scale]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: windlass-sizing
rules:
  # VerticalPodAutoscalers. Windlass starts without these rules, and then sizes no pod.
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers]
    verbs: [list, watch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalers/status]
    verbs: [patch]
  - apiGroups: [autoscaling.k8s.io]
    resources: [verticalpodautoscalercheckpoints]
    verbs: [get, list, create, update]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [patch]
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list, watch]
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
  # A resource on whose utilization replicas are scaled is left alone.
  - apiGroups: [autoscaling, windlass.dev]
    resources: [horizontalpodautoscalers, workloadscalers]
    verbs: [list]
  # This Lease shows that the stock updater runs.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [vpa-admission-controller]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: windlass
rules:
  # Windlass checks these at start, and names any that are missing.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch] # patch is for the annotations that quarantine devices
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, delete] # delete is for preemption
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # Gangs. The PodGroup rules do nothing until the cluster has that kind.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups, podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups/status, podgroups/status]
    verbs: [patch]
  # Queues and preemption.
  - apiGroups: [windlass.dev]
    resources: [queues]
    verbs: [get, list, watch]
  - apiGroups: [windlass.dev]
    resources: [queues/status]
    verbs: [patch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  # Volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  # Devices. Claims are created and deleted only for extended resources.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding, resourceclaims/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: windlass-declarations
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: windlass-declarations}
subjects:
  - {kind: ServiceAccount, name: windlass, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: windlass-nodes
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: windlass-nodes}
subjects:
  - {kind: ServiceAccount, name: windlass, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: windlass-replicas
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: windlass-replicas}
subjects:
  - {kind: ServiceAccount, name: windlass, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: windlass-sizing
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: windlass-sizing}
subjects:
  - {kind: ServiceAccount, name: windlass, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: windlass
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: windlass}
subjects:
  - {kind: ServiceAccount, name: windlass, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: windlass
  namespace: kube-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [windlass]
    verbs: [get, update]
  # RBAC cannot confine `create` to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: windlass
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: windlass}
subjects:
  - {kind: ServiceAccount, name: windlass, namespace: kube-system}
