# Written by `cargo xtask generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.windlass.dev
spec:
  group: windlass.dev
  names:
    categories:
    - windlass
    kind: Queue
    plural: queues
    singular: queue
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.parent
      name: Parent
      type: string
    - jsonPath: .spec.state
      name: State
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .spec.resources.nvidia\.com/gpu.quota
      name: GPU-Quota
      type: string
    - jsonPath: .spec.resources.nvidia\.com/gpu.limit
      name: GPU-Limit
      type: string
    - jsonPath: .status.usage[?(@.resource=="nvidia.com/gpu")].used
      name: GPU-Used
      type: string
    - jsonPath: .status.usage[?(@.resource=="nvidia.com/gpu")].waiting
      name: GPU-Waiting
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: A share of the cluster. Queues form a tree, and work enters its leaves.
            properties:
              aliases:
                description: Other names for it, each within one namespace, written as namespace/name.
                items:
                  pattern: ^[^/]+/[^/]+$
                  type: string
                nullable: true
                type: array
              allowedNamespaces:
                description: The namespaces whose pods may use it. Unset admits all that its ancestors admit.
                items:
                  type: string
                nullable: true
                type: array
              minRuntime:
                description: >-
                  Shields its pods for this long after they start, as in 10m. Unset takes the
                  parent's.
                nullable: true
                pattern: ^([0-9]+|([0-9]+(\.[0-9]+)?(ms|s|m|h|d))+)$
                type: string
              parent:
                description: The queue whose share this one subdivides.
                maxLength: 253
                nullable: true
                type: string
              preempt:
                description: Which of its own pods its work may displace. The default is LowerPriority.
                enum:
                - Never
                - LowerPriority
                - null
                nullable: true
                type: string
              priority:
                description: >-
                  Siblings of a higher priority get what quotas leave over first. The default is
                  0.
                format: int32
                nullable: true
                type: integer
              reclaim:
                description: >-
                  Which of other queues' pods its work may displace to get its share. The default
                  is Any.
                enum:
                - Never
                - LowerPriority
                - Any
                - null
                nullable: true
                type: string
              resources:
                additionalProperties:
                  properties:
                    limit:
                      description: The most that it may use, with what it borrows. Unset is no limit.
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    models:
                      additionalProperties:
                        properties:
                          limit:
                            minimum: 0
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          quota:
                            minimum: 0
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          reserved:
                            minimum: 0
                            pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                        type: object
                      description: For a GPU resource, further amounts for single models.
                      nullable: true
                      type: object
                    quota:
                      description: Lent while idle, and reclaimed on demand. The default is what is reserved.
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    reserved:
                      description: Never lent, even while idle. The default is 0.
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                  type: object
                description: By resource name. A resource that is not listed has no quota and no limit.
                nullable: true
                type: object
              state:
                description: >-
                  Hold starts nothing new, here or below. Drain also evicts what runs. The
                  default is Open.
                enum:
                - Open
                - Hold
                - Drain
                - null
                nullable: true
                type: string
              weight:
                description: >-
                  Its part of what quotas leave over, among siblings of one priority. The default
                  is 1.
                format: double
                maximum: 1000000
                minimum: 0
                nullable: true
                type: number
            type: object
          status:
            properties:
              asOf:
                description: When usage was measured.
                format: date-time
                nullable: true
                type: string
              conditions:
                description: >-
                  Ready is False, with the cause, while the queue can start nothing because of a
                  mistake.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  type: object
                nullable: true
                type: array
              usage:
                description: Of this queue and all below it.
                items:
                  properties:
                    fairShare:
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    model:
                      nullable: true
                      type: string
                    past:
                      description: The average of used, in which the past fades by half each day.
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    resource:
                      type: string
                    used:
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    waiting:
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                  required:
                  - resource
                  - used
                  - waiting
                  - fairShare
                  - past
                  type: object
                nullable: true
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodegroups.windlass.dev
spec:
  group: windlass.dev
  names:
    categories:
    - windlass
    kind: NodeGroup
    plural: nodegroups
    singular: nodegroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.capacityType
      name: Type
      type: string
    - jsonPath: .spec.minNodes
      name: Min
      type: integer
    - jsonPath: .spec.maxNodes
      name: Max
      type: integer
    - jsonPath: .status.ready
      name: Ready
      type: integer
    - jsonPath: .status.booting
      name: Booting
      type: integer
    - jsonPath: .status.leaving
      name: Leaving
      type: integer
    - jsonPath: .status.hourlyCost
      name: Hourly-Cost
      type: string
    - jsonPath: .status.conditions[?(@.type=="CanGrow")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: >-
              Alike nodes that Windlass buys and releases. No node outside a group is drained
              or deleted.
            properties:
              bootLimit:
                description: How long a machine may take to become a useful node before it is given back.
                nullable: true
                type: string
              capacityType:
                description: >-
                  Reserved nodes are used first. The default is what the nodes' labels say, else
                  OnDemand.
                enum:
                - Reserved
                - OnDemand
                - Spot
                - Preemptible
                - null
                nullable: true
                type: string
              hourlyPrice:
                description: Of one node, as in "55.04".
                minimum: 0
                pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)$
                x-kubernetes-preserve-unknown-fields: true
              idleDelay:
                description: How long a node stays unneeded before it is released, as in 10m.
                nullable: true
                type: string
              idleThreshold:
                description: >-
                  A node that uses less than this part of itself may be emptied. 0 lets only
                  empty nodes go.
                format: double
                maximum: 1
                minimum: 0
                nullable: true
                type: number
              lifetime:
                description: >-
                  How long its machines last. The default is 24h for Preemptible, and endless
                  otherwise.
                nullable: true
                type: string
              maxNodes:
                description: It is never grown beyond this.
                format: uint32
                maximum: 100000
                minimum: 0
                type: integer
              minNodes:
                description: The default is 0.
                format: uint32
                maximum: 100000
                minimum: 0
                nullable: true
                type: integer
              notice:
                description: How long before a reclaim its notice comes, for notices that give no time.
                nullable: true
                type: string
              paused:
                description: Nothing is bought or released. Reclaim notices are still acted on.
                nullable: true
                type: boolean
              provider:
                description: "What creates and deletes its machines: exactly one. plan and simulate need none."
                maxProperties: 1
                minProperties: 1
                properties:
                  aws:
                    description: An EC2 Auto Scaling group, such as that of an EKS node group.
                    properties:
                      autoScalingGroup:
                        type: string
                      region:
                        description: The default is the controller's AWS_REGION.
                        nullable: true
                        type: string
                    required:
                    - autoScalingGroup
                    type: object
                  azure:
                    description: A uniform virtual machine scale set, such as that of an AKS node pool.
                    properties:
                      resourceGroup:
                        type: string
                      scaleSet:
                        type: string
                      subscription:
                        type: string
                    required:
                    - subscription
                    - resourceGroup
                    - scaleSet
                    type: object
                  clusterAPI:
                    description: A MachineDeployment or a MachinePool in this cluster.
                    properties:
                      machineDeployment:
                        nullable: true
                        type: string
                      machinePool:
                        description: Its infrastructure provider must keep a Machine for each instance.
                        nullable: true
                        type: string
                      namespace:
                        type: string
                    required:
                    - namespace
                    type: object
                  externalGrpc:
                    description: A group of the server that speaks Cluster Autoscaler's externalgrpc protocol.
                    properties:
                      nodeGroup:
                        description: Its id at that server.
                        type: string
                    required:
                    - nodeGroup
                    type: object
                  gce:
                    description: >-
                      A zonal managed instance group of Compute Engine, such as one of a GKE node
                      pool.
                    properties:
                      instanceGroup:
                        type: string
                      project:
                        description: Its ID, not its number.
                        type: string
                      resizeRequests:
                        description: >-
                          Queue for all of an order's machines at once. They are deleted after
                          spec.lifetime.
                        nullable: true
                        type: boolean
                      zone:
                        type: string
                    required:
                    - project
                    - zone
                    - instanceGroup
                    type: object
                  provisioningRequest:
                    description: >-
                      Asks the cluster's own autoscaler for whole gangs' nodes. That autoscaler also
                      removes them.
                    properties:
                      className:
                        description: The default is best-effort-atomic-scale-up.autoscaling.x-k8s.io.
                        nullable: true
                        type: string
                      namespace:
                        description: Where the requests and their PodTemplates are created.
                        type: string
                      parameters:
                        additionalProperties:
                          type: string
                        description: Passed on in each request.
                        nullable: true
                        type: object
                    required:
                    - namespace
                    type: object
                type: object
              selector:
                description: Nodes that belong to it, beside those that its provider lists.
                properties:
                  matchExpressions:
                    items:
                      properties:
                        key:
                          type: string
                        operator:
                          type: string
                        values:
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    type: object
                type: object
              spareNodes:
                description: Empty nodes that are kept warm. The default is 0.
                format: uint32
                maximum: 100000
                minimum: 0
                nullable: true
                type: integer
              template:
                description: >-
                  What a new node will look like. What is left out comes from a live node or the
                  provider.
                nullable: true
                properties:
                  allocatable:
                    additionalProperties:
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: As in a Node's status. The default of pods is 110.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Nothing is bought for a gang whose topology label is missing here.
                    nullable: true
                    type: object
                  resourceSlices:
                    description: >-
                      The specs of the ResourceSlices that it will publish. They need no pool and no
                      nodeName.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                  taints:
                    items:
                      properties:
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          type: string
                        value:
                          nullable: true
                          type: string
                      required:
                      - key
                      - effect
                      type: object
                    nullable: true
                    type: array
                type: object
            required:
            - maxNodes
            type: object
          status:
            properties:
              booting:
                description: Ordered, and not yet able to run what they were bought for.
                format: uint32
                minimum: 0
                type: integer
              boots:
                description: When each machine with an age limit started.
                items:
                  properties:
                    bootID:
                      type: string
                    node:
                      type: string
                    since:
                      format: date-time
                      type: string
                  required:
                  - node
                  - bootID
                  - since
                  type: object
                nullable: true
                type: array
              conditions:
                description: |-
                  Valid is False for a mistake in the spec. CanGrow is False, in the provider's own words
                  where it has any, while nothing can be bought. CanShrink appears, as False, once a removal has failed.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  type: object
                nullable: true
                type: array
              draws:
                description: The latest rises in the nodes in use, from which the idle delay is learned.
                items:
                  properties:
                    at:
                      format: date-time
                      type: string
                    nodes:
                      format: uint32
                      minimum: 0
                      type: integer
                  required:
                  - at
                  - nodes
                  type: object
                nullable: true
                type: array
              hourlyCost:
                minimum: 0
                pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)$
                x-kubernetes-preserve-unknown-fields: true
              leaving:
                description: Being emptied or deleted.
                format: uint32
                minimum: 0
                type: integer
              nodes:
                description: The nodes that belong to it.
                items:
                  type: string
                nullable: true
                type: array
              orders:
                description: Orders whose machines have not all come. Each is stored before it is placed.
                items:
                  properties:
                    accepted:
                      type: boolean
                    atomic:
                      description: A part of it is of no use.
                      type: boolean
                    count:
                      format: uint32
                      minimum: 0
                      type: integer
                    gangs:
                      description: As namespace/name.
                      items:
                        type: string
                      type: array
                    key:
                      type: string
                    placed:
                      format: date-time
                      type: string
                    size:
                      description: The provider's size once it has accepted the order.
                      format: uint32
                      minimum: 0
                      type: integer
                  required:
                  - key
                  - count
                  - size
                  - atomic
                  - placed
                  - accepted
                  - gangs
                  type: object
                nullable: true
                type: array
              providerTemplate:
                description: What its provider says that a new node will look like.
                nullable: true
                properties:
                  allocatable:
                    additionalProperties:
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: As in a Node's status. The default of pods is 110.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Nothing is bought for a gang whose topology label is missing here.
                    nullable: true
                    type: object
                  resourceSlices:
                    description: >-
                      The specs of the ResourceSlices that it will publish. They need no pool and no
                      nodeName.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                  taints:
                    items:
                      properties:
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          type: string
                        value:
                          nullable: true
                          type: string
                      required:
                      - key
                      - effect
                      type: object
                    nullable: true
                    type: array
                type: object
              ready:
                format: uint32
                minimum: 0
                type: integer
              reclaims:
                description: Nodes that the provider has taken back.
                format: uint32
                minimum: 0
                type: integer
              setback:
                description: The latest failure to grow, and until when the group is passed over for it.
                nullable: true
                properties:
                  failures:
                    description: In a row.
                    format: uint32
                    minimum: 0
                    type: integer
                  message:
                    type: string
                  reason:
                    type: string
                  until:
                    format: date-time
                    type: string
                required:
                - reason
                - message
                - until
                - failures
                type: object
              startup:
                description: From an order to a useful node, as learned.
                nullable: true
                type: string
              template:
                description: What its nodes looked like, for growing from zero.
                nullable: true
                properties:
                  allocatable:
                    additionalProperties:
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: As in a Node's status. The default of pods is 110.
                    nullable: true
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: Nothing is bought for a gang whose topology label is missing here.
                    nullable: true
                    type: object
                  resourceSlices:
                    description: >-
                      The specs of the ResourceSlices that it will publish. They need no pool and no
                      nodeName.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                    type: array
                  taints:
                    items:
                      properties:
                        effect:
                          enum:
                          - NoSchedule
                          - PreferNoSchedule
                          - NoExecute
                          type: string
                        key:
                          type: string
                        value:
                          nullable: true
                          type: string
                      required:
                      - key
                      - effect
                      type: object
                    nullable: true
                    type: array
                type: object
            required:
            - ready
            - booting
            - leaving
            - hourlyCost
            - reclaims
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepolicies.windlass.dev
spec:
  group: windlass.dev
  names:
    categories:
    - windlass
    kind: NodePolicy
    plural: nodepolicies
    singular: nodepolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.paused
      name: Paused
      type: boolean
    - jsonPath: .spec.maxNodes
      name: Max-Nodes
      type: integer
    - jsonPath: .spec.maxHourlySpend
      name: Max-Hourly-Spend
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: Limits on all node groups together. Of several policies, the strictest holds.
            properties:
              disruptionPercent:
                description: >-
                  The part of a group's nodes whose pods may be moved at once. 0 lets only empty
                  nodes go.
                format: uint32
                maximum: 100
                minimum: 0
                nullable: true
                type: integer
              lostGpuHourPrice:
                description: >-
                  What a GPU-hour of preempted work costs. The default is what it would cost to
                  buy.
                minimum: 0
                pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)$
                x-kubernetes-preserve-unknown-fields: true
              maxHourlySpend:
                description: Nothing is bought that would take the groups' hourly prices together above this.
                minimum: 0
                pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)$
                x-kubernetes-preserve-unknown-fields: true
              maxNodes:
                description: >-
                  Nothing is bought that would take the cluster above this many nodes, in groups
                  or not.
                format: uint32
                maximum: 1000000
                minimum: 0
                nullable: true
                type: integer
              paused:
                description: Nothing is bought or released. Reclaim notices are still acted on.
                nullable: true
                type: boolean
            type: object
          status:
            description: It has none.
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workloadscalers.windlass.dev
spec:
  group: windlass.dev
  names:
    categories:
    - windlass
    kind: WorkloadScaler
    plural: workloadscalers
    singular: workloadscaler
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.scaleTargetRef.name
      name: Target
      type: string
    - jsonPath: .spec.minReplicas
      name: Min
      type: integer
    - jsonPath: .spec.maxReplicas
      name: Max
      type: integer
    - jsonPath: .status.currentReplicas
      name: Current
      type: integer
    - jsonPath: .status.desiredReplicas
      name: Desired
      type: integer
    - jsonPath: .status.conditions[?(@.type=="AbleToScale")].reason
      name: Able
      type: string
    - jsonPath: .status.conditions[?(@.type=="ScalingActive")].reason
      name: Active
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        properties:
          spec:
            description: The spec of an autoscaling/v2 HorizontalPodAutoscaler, and further fields.
            properties:
              behavior:
                description: How fast the count may change.
                nullable: true
                properties:
                  scaleDown:
                    nullable: true
                    properties:
                      policies:
                        items:
                          properties:
                            periodSeconds:
                              format: int32
                              maximum: 1800
                              minimum: 1
                              type: integer
                            type:
                              enum:
                              - Pods
                              - Percent
                              type: string
                            value:
                              format: int32
                              minimum: 1
                              type: integer
                          required:
                          - type
                          - value
                          - periodSeconds
                          type: object
                        nullable: true
                        type: array
                      selectPolicy:
                        enum:
                        - Max
                        - Min
                        - Disabled
                        - null
                        nullable: true
                        type: string
                      stabilizationWindowSeconds:
                        format: int32
                        maximum: 3600
                        minimum: 0
                        nullable: true
                        type: integer
                      tolerance:
                        description: How far a metric may be from its target without a change. The default is 0.1.
                        minimum: 0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  scaleUp:
                    nullable: true
                    properties:
                      policies:
                        items:
                          properties:
                            periodSeconds:
                              format: int32
                              maximum: 1800
                              minimum: 1
                              type: integer
                            type:
                              enum:
                              - Pods
                              - Percent
                              type: string
                            value:
                              format: int32
                              minimum: 1
                              type: integer
                          required:
                          - type
                          - value
                          - periodSeconds
                          type: object
                        nullable: true
                        type: array
                      selectPolicy:
                        enum:
                        - Max
                        - Min
                        - Disabled
                        - null
                        nullable: true
                        type: string
                      stabilizationWindowSeconds:
                        format: int32
                        maximum: 3600
                        minimum: 0
                        nullable: true
                        type: integer
                      tolerance:
                        description: How far a metric may be from its target without a change. The default is 0.1.
                        minimum: 0
                        pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                type: object
              inference:
                description: Scales a model server on its running and queued requests, read from its pods.
                nullable: true
                properties:
                  latencyTarget:
                    description: |-
                      For the 95th percentile of the time to the first token, as in 1s or 500ms. For triton, the
                      mean time in its queue.
                    type: string
                  path:
                    description: The default is /metrics.
                    maxLength: 256
                    nullable: true
                    type: string
                  port:
                    description: The default is 8000 for vllm, 30000 for sglang and 8002 for triton.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    nullable: true
                    type: integer
                  server:
                    enum:
                    - vllm
                    - sglang
                    - triton
                    type: string
                required:
                - server
                - latencyTarget
                type: object
              maxReplicas:
                format: int32
                minimum: 1
                type: integer
              metrics:
                description: >-
                  The largest count that any of them asks for wins. Without metrics or inference,
                  80% CPU.
                items:
                  description: The field that `type` names must be set.
                  properties:
                    containerResource:
                      nullable: true
                      properties:
                        container:
                          description: For containerResource only.
                          nullable: true
                          type: string
                        name:
                          type: string
                        target:
                          properties:
                            averageUtilization:
                              description: In percent of the request.
                              format: int32
                              minimum: 1
                              nullable: true
                              type: integer
                            averageValue:
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              enum:
                              - Utilization
                              - Value
                              - AverageValue
                              type: string
                            value:
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - type
                          type: object
                      required:
                      - name
                      - target
                      type: object
                    external:
                      nullable: true
                      properties:
                        describedObject:
                          description: For object only.
                          nullable: true
                          properties:
                            apiVersion:
                              nullable: true
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        metric:
                          properties:
                            name:
                              type: string
                            selector:
                              description: Narrows the series that are read, whatever the source.
                              nullable: true
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        nullable: true
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  nullable: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  nullable: true
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        target:
                          properties:
                            averageUtilization:
                              description: In percent of the request.
                              format: int32
                              minimum: 1
                              nullable: true
                              type: integer
                            averageValue:
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              enum:
                              - Utilization
                              - Value
                              - AverageValue
                              type: string
                            value:
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - type
                          type: object
                      required:
                      - metric
                      - target
                      type: object
                    object:
                      nullable: true
                      properties:
                        describedObject:
                          description: For object only.
                          nullable: true
                          properties:
                            apiVersion:
                              nullable: true
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        metric:
                          properties:
                            name:
                              type: string
                            selector:
                              description: Narrows the series that are read, whatever the source.
                              nullable: true
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        nullable: true
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  nullable: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  nullable: true
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        target:
                          properties:
                            averageUtilization:
                              description: In percent of the request.
                              format: int32
                              minimum: 1
                              nullable: true
                              type: integer
                            averageValue:
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              enum:
                              - Utilization
                              - Value
                              - AverageValue
                              type: string
                            value:
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - type
                          type: object
                      required:
                      - metric
                      - target
                      type: object
                    pods:
                      nullable: true
                      properties:
                        describedObject:
                          description: For object only.
                          nullable: true
                          properties:
                            apiVersion:
                              nullable: true
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        metric:
                          properties:
                            name:
                              type: string
                            selector:
                              description: Narrows the series that are read, whatever the source.
                              nullable: true
                              properties:
                                matchExpressions:
                                  items:
                                    properties:
                                      key:
                                        type: string
                                      operator:
                                        type: string
                                      values:
                                        items:
                                          type: string
                                        nullable: true
                                        type: array
                                    required:
                                    - key
                                    - operator
                                    type: object
                                  nullable: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    type: string
                                  nullable: true
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        target:
                          properties:
                            averageUtilization:
                              description: In percent of the request.
                              format: int32
                              minimum: 1
                              nullable: true
                              type: integer
                            averageValue:
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              enum:
                              - Utilization
                              - Value
                              - AverageValue
                              type: string
                            value:
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - type
                          type: object
                      required:
                      - metric
                      - target
                      type: object
                    resource:
                      nullable: true
                      properties:
                        container:
                          description: For containerResource only.
                          nullable: true
                          type: string
                        name:
                          type: string
                        target:
                          properties:
                            averageUtilization:
                              description: In percent of the request.
                              format: int32
                              minimum: 1
                              nullable: true
                              type: integer
                            averageValue:
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                            type:
                              enum:
                              - Utilization
                              - Value
                              - AverageValue
                              type: string
                            value:
                              minimum: 0
                              pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - type
                          type: object
                      required:
                      - name
                      - target
                      type: object
                    type:
                      enum:
                      - Resource
                      - ContainerResource
                      - Pods
                      - Object
                      - External
                      type: string
                  required:
                  - type
                  type: object
                maxItems: 32
                nullable: true
                type: array
              minReplicas:
                description: The default is 1. Zero needs an Object or External metric to wake on.
                format: int32
                minimum: 0
                nullable: true
                type: integer
              mode:
                description: |-
                  Predictive, the default, looks ahead by the time that a replica takes to start. Reactive
                  decides as a HorizontalPodAutoscaler does.
                enum:
                - Predictive
                - Reactive
                - null
                nullable: true
                type: string
              scaleTargetRef:
                description: The workload in this namespace whose scale is written.
                properties:
                  apiVersion:
                    nullable: true
                    type: string
                  kind:
                    type: string
                  name:
                    type: string
                required:
                - kind
                - name
                type: object
              schedules:
                description: Higher minimums for known peaks.
                items:
                  description: Replicas are asked for early enough to be ready at the start.
                  properties:
                    dates:
                      description: Further single days, as in 2027-11-26.
                      items:
                        type: string
                      nullable: true
                      type: array
                    days:
                      description: On which it starts. With neither days nor dates, every day.
                      items:
                        enum:
                        - Mon
                        - Tue
                        - Wed
                        - Thu
                        - Fri
                        - Sat
                        - Sun
                        type: string
                      nullable: true
                      type: array
                    end:
                      description: On the next day, unless it is after the start.
                      pattern: ^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                    minReplicas:
                      format: int32
                      minimum: 1
                      type: integer
                    start:
                      description: As in 08:00.
                      pattern: ^(([01]?[0-9]|2[0-3]):[0-5][0-9]|24:00)$
                      type: string
                    timeZone:
                      description: As in Europe/Berlin. The default is UTC.
                      nullable: true
                      type: string
                  required:
                  - minReplicas
                  - start
                  - end
                  type: object
                maxItems: 32
                nullable: true
                type: array
              shortfallPercent:
                description: >-
                  The share of demand that may exceed the ready replicas' targets. The default is
                  1.
                format: double
                maximum: 50
                minimum: 0.01
                nullable: true
                type: number
              sources:
                description: Where to read metrics, in place of the custom and external metrics APIs.
                items:
                  description: Set either prometheus or scrape.
                  properties:
                    metric:
                      description: The name of a Pods, Object or External metric of this scaler.
                      type: string
                    prometheus:
                      description: Asks the Prometheus that Windlass was started with.
                      nullable: true
                      properties:
                        podLabel:
                          description: The label of the result that names the pod. The default is pod.
                          nullable: true
                          type: string
                        query:
                          description: |-
                            PromQL, which sees only this namespace's series. The series of its result are summed: for a
                            Pods metric, pod by pod.
                          maxLength: 4096
                          type: string
                      required:
                      - query
                      type: object
                    scrape:
                      description: Reads the target's own pods over HTTP, in Prometheus' text format.
                      nullable: true
                      properties:
                        path:
                          description: The default is /metrics.
                          maxLength: 256
                          nullable: true
                          type: string
                        port:
                          format: int32
                          maximum: 65535
                          minimum: 1
                          type: integer
                        rate:
                          description: They are counters, and the metric is their growth per second.
                          nullable: true
                          type: boolean
                        series:
                          description: >-
                            The series to add up, each as name or name{label="value"}. The default is the
                            metric's name.
                          items:
                            type: string
                          maxItems: 32
                          minItems: 1
                          nullable: true
                          type: array
                      required:
                      - port
                      type: object
                  required:
                  - metric
                  type: object
                maxItems: 32
                nullable: true
                type: array
            required:
            - scaleTargetRef
            - maxReplicas
            type: object
            x-kubernetes-validations:
            - message: minReplicas is above maxReplicas
              rule: "!has(self.minReplicas) || self.minReplicas <= self.maxReplicas"
          status:
            properties:
              conditions:
                description: AbleToScale, ScalingActive, ScalingLimited and ScaledToZero, as on an HPA.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      nullable: true
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - type
                  - status
                  - reason
                  - message
                  type: object
                nullable: true
                type: array
              currentMetrics:
                description: Refreshed whenever the rest changes, and otherwise every five minutes at most.
                items:
                  properties:
                    averageUtilization:
                      format: int64
                      nullable: true
                      type: integer
                    averageValue:
                      format: double
                      nullable: true
                      type: number
                    name:
                      type: string
                    value:
                      format: double
                      nullable: true
                      type: number
                  required:
                  - name
                  type: object
                nullable: true
                type: array
              currentReplicas:
                format: int32
                nullable: true
                type: integer
              desiredReplicas:
                description: Only a recommendation while AbleToScale is False.
                format: int32
                nullable: true
                type: integer
              lastScaleTime:
                format: date-time
                nullable: true
                type: string
              learned:
                description: What the scaler has learned about this workload, for after a restart.
                nullable: true
                properties:
                  data:
                    format: byte
                    type: string
                  version:
                    format: int64
                    type: integer
                required:
                - version
                - data
                type: object
              observedGeneration:
                format: int64
                nullable: true
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
