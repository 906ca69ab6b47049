# Run by `cargo xtask alerts`, or `promtool test rules deploy/tests/alerts.yaml`.
rule_files: [../helm/windlass/files/alerts.yaml]
tests:
  - name: a handover pages nobody, and a lasting vacancy does, even beside a dry run
    interval: 1m
    input_series:
      - {series: 'windlass_leader{job="w", pod="a"}', values: 1x4 0x20}
      - {series: 'windlass_leader{job="w", pod="b"}', values: 0x5 1x4 0x20}
      - {series: 'windlass_leader{job="dry", pod="c"}', values: 1x30}
    promql_expr_test:
      - {expr: &firing 'sum by (alertname, job, scaler, node_group) (ALERTS{alertstate="firing"})', eval_time: 8m}
      - expr: *firing
        eval_time: 14m
        exp_samples: [{labels: '{alertname="WindlassNoLeader", job="w"}', value: 1}]

  - name: so does having no replica at all
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples: [{labels: '{alertname="WindlassNoLeader"}', value: 1}]

  - name: a leader may list for a while, and a standby is never synced
    interval: 1m
    input_series:
      - &leading {series: 'windlass_leader{job="w", pod="a"}', values: 1x60}
      - {series: 'windlass_synced{job="w", pod="a"}', values: 0x2 1x7 0x20}
      - {series: 'windlass_synced{job="w", pod="b"}', values: 0x30}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m}
      - expr: *firing
        eval_time: 17m
        exp_samples: [{labels: '{alertname="WindlassNotSynced", job="w"}', value: 1}]

  - name: failures count once they are the majority
    interval: 1m
    input_series:
      - *leading
      - {series: 'windlass_actions_total{job="w", outcome="done"}', values: 0+10x60}
      - {series: 'windlass_actions_total{job="w", outcome="refused"}', values: 0+5x60}
      - {series: 'windlass_actions_total{job="x", outcome="done"}', values: 0+1x60}
      - {series: 'windlass_actions_total{job="x", outcome="uncertain"}', values: 0+5x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="WindlassActionsFailing", job="x"}', value: 1}]

  - name: a gang under repair is not stranded yet
    interval: 1m
    input_series:
      - *leading
      - {series: 'windlass_gang_gpus{job="w", state="BelowMinimum"}', values: 56x9 0x20}
      - {series: 'windlass_gang_gpus{job="w", state="Stranded"}', values: 0x9 56x20}
    alert_rule_test:
      - {alertname: WindlassGangStranded, eval_time: 12m}
      - alertname: WindlassGangStranded
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: w, severity: warning}
            exp_annotations:
              summary: Gangs below their minimum hold 56 GPUs, and make no progress.
              description: "`windlass status gangs` names them, and `windlass explain` says what they lack."

  - name: a scaler may touch its maximum, and a handover does not restart the count
    interval: 1m
    input_series:
      - *leading
      - {series: 'windlass_scaler_at_maximum{job="w", pod="a", scaler="ml/brief"}', values: 1x5 0x20}
      - {series: 'windlass_scaler_at_maximum{job="w", pod="a", scaler="ml/llm"}', values: 1x8 stale}
      - {series: 'windlass_scaler_at_maximum{job="w", pod="b", scaler="ml/llm"}', values: _x9 1x20}
      - {series: 'windlass_scaler_failing{job="w", pod="a", scaler="ml/lost"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - {labels: '{alertname="WindlassScalerAtMaximum", job="w", scaler="ml/llm"}', value: 1}
          - {labels: '{alertname="WindlassScalerFailing", job="w", scaler="ml/lost"}', value: 1}

  - name: a group that cannot grow matters while pods wait, unless it was paused
    interval: 1m
    input_series:
      - *leading
      - {series: 'windlass_node_group_cannot_grow{job="w", node_group="h100", reason="StockOut"}', values: 1x60}
      - {series: 'windlass_node_group_cannot_grow{job="w", node_group="a100", reason="Paused"}', values: 1x60}
      - {series: 'windlass_waiting_pods{job="w", reason="QuotaExceeded"}', values: 9x60}
      - {series: 'windlass_waiting_pods{job="w", reason="Unschedulable"}', values: _x20 8x40}
    promql_expr_test:
      - {expr: *firing, eval_time: 30m}
      - expr: *firing
        eval_time: 36m
        exp_samples: [{labels: '{alertname="WindlassNodeGroupCannotGrow", job="w", node_group="h100"}', value: 1}]

  - name: the groups' costs count together against the cap
    interval: 1m
    input_series:
      - *leading
      - {series: 'windlass_max_hourly_spend{job="w"}', values: 100x60}
      - {series: 'windlass_node_group_hourly_cost{job="w", node_group="h100"}', values: 55x60}
      - {series: 'windlass_node_group_hourly_cost{job="w", node_group="l4"}', values: 30x19 40x40}
    alert_rule_test:
      - {alertname: WindlassSpendNearCap, eval_time: 30m}
      - alertname: WindlassSpendNearCap
        eval_time: 36m
        exp_alerts:
          - exp_labels: {job: w, severity: warning}
            exp_annotations:
              summary: Node groups cost 95% of the hourly cap.
              description: At the NodePolicy's maxHourlySpend, nothing more is bought.
