image:
  # The published chart names the published image. From a checkout, name your own build of the Dockerfile.
  repository: windlass
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Decide and report, but write nothing. One replica runs, which may only read, without the node agent,
# the webhook or the cleanup.
dryRun: false

# Pods with one of these as their schedulerName are scheduled. For a dry run beside the stock
# scheduler, use [default-scheduler].
schedulerNames: [windlass]

# Each is idle until objects ask for it. One that is off is granted nothing.
controllers:
  scheduler: true
  # NodeGroups. Needs the scheduler.
  nodes: true
  # WorkloadScalers.
  replicas: true
  # VerticalPodAutoscalers that name Windlass as their recommender.
  sizing: true

# Admit the work that waits for kueue or volcano, which must no longer be doing so itself.
admit: []

# What WorkloadScalers may scale, as plural.group.
scaleTargets:
  - deployments.apps
  - statefulsets.apps
  - replicasets.apps
  - leaderworkersets.leaderworkerset.x-k8s.io
# Where their queries go.
prometheusURL: ""

# gce, aws or azure: where the nodes run. With gce, Windlass signs in through Workload Identity.
cloud: ""

# Passes the cloud's notice of a reclaim on to each Node. Needs cloud.
nodeAgent:
  enabled: false
  # Name the spot nodes here, so that it runs nowhere else.
  nodeSelector: {}
  resources:
    requests: {cpu: 5m, memory: 32Mi}

# Gives new pods the recommended size. Needs controllers.sizing. When it is down, pods are created as they are.
webhook:
  enabled: false
  # Have cert-manager issue the certificate. Use this where manifests are rendered without a
  # cluster, as in Argo CD: Helm would make a new certificate each time.
  certManager: false

# The read-only page, which has no login. On 127.0.0.1 it is reached by kubectl port-forward.
web:
  enabled: true
  address: 127.0.0.1

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: false
  alerts: false
  # A ConfigMap for Grafana's sidecar.
  dashboard: false
  # For all three, such as the label that your Prometheus selects by.
  labels: {}

# After an uninstall, take our taints and annotations off, and list the nodes that are still billed.
cleanup: true

# The namespace of the Lease. Here it also holds off a `windlass run` that someone starts by hand.
leaseNamespace: kube-system
# Where the probes, metrics and webhook listen. On an IPv6 cluster, use "[::]".
podAddress: 0.0.0.0
# text or json.
logFormat: json

replicas: 2
resources:
  requests: {cpu: 250m, memory: 256Mi}
priorityClassName: system-cluster-critical
# Keep it off the nodes that it may release.
nodeSelector: {}
tolerations: []
# In place of a preference for different nodes.
affinity: {}
podLabels: {}
podAnnotations: {}
serviceAccount:
  annotations: {}
env: []
extraArgs: []
extraVolumes: []
extraVolumeMounts: []
