groups:
  - name: windlass
    rules:
      - alert: WindlassNoLeader
        expr: max by (job) (windlass_leader) == 0 or absent(windlass_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Windlass replica leads, so nothing is scheduled or scaled.
          description: The pods' logs say why none can hold the Lease.

      - alert: WindlassNotSynced
        expr: max by (job) (windlass_leader) == 1 and max by (job) (windlass_synced) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The leader has no complete view of the cluster, so it decides nothing.
          description: Its log names the kind that it cannot list.

      - alert: WindlassActionsFailing
        expr: |
          sum by (job) (rate(windlass_actions_total{outcome=~"refused|uncertain"}[10m]))
            > sum by (job) (rate(windlass_actions_total[10m])) / 2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Most of Windlass's requests are refused or go unanswered.
          description: The leader's log has the server's words.

      - alert: WindlassGangStranded
        expr: max by (job) (windlass_gang_gpus{state="Stranded"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Gangs below their minimum hold {{ $value }} GPUs, and make no progress.
          description: "`windlass status gangs` names them, and `windlass explain` says what they lack."

      - alert: WindlassScalerAtMaximum
        expr: max by (job, scaler) (windlass_scaler_at_maximum) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: WorkloadScaler {{ $labels.scaler }} needs more replicas than its maximum.
          description: Raise maxReplicas, or lower the load.

      - alert: WindlassScalerFailing
        expr: max by (job, scaler) (windlass_scaler_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: WorkloadScaler {{ $labels.scaler }} cannot scale its target.
          description: Its conditions say why.

      # A group that is full matters only while pods wait for room.
      - alert: WindlassNodeGroupCannotGrow
        expr: |
          max by (job, node_group) (windlass_node_group_cannot_grow{reason!="Paused"})
            and on (job) windlass_waiting_pods{reason="Unschedulable"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: NodeGroup {{ $labels.node_group }} cannot grow, and pods wait for room.
          description: Its CanGrow condition says why.

      - alert: WindlassSpendNearCap
        expr: |
          sum by (job) (max by (job, node_group) (windlass_node_group_hourly_cost))
            / max by (job) (windlass_max_hourly_spend) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Node groups cost {{ $value | humanizePercentage }} of the hourly cap.
          description: At the NodePolicy's maxHourlySpend, nothing more is bought.
