# For `promtool test rules`. Each alert is silent on a healthy node, and fires on its cause.
rule_files: [../../etc/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'gpumem_up{instance="n"}', values: 1x20}
      - {series: 'node_textfile_mtime_seconds{instance="n",file="/a/gpumem.prom"}', values: 0+60x20}
      - {series: 'node_textfile_mtime_seconds{instance="n",file="/a/apt.prom"}', values: 0x20}
      - {series: 'gpumem_device_info{instance="n",device="d"}', values: 1x20}
      - {series: 'gpumem_heap_bytes{instance="n",device="d"}', values: 8x20}
      - {series: 'gpumem_available_bytes{instance="n",device="d"}', values: 0x20}
      - {series: 'gpumem_reservation_overrun_bytes{instance="n",user="u"}', values: 0x20}
      - {series: 'gpumem_longest_wait_seconds{instance="n"}', values: 0+60x20}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: a daemon that is down has lost no device
    interval: 1m
    input_series:
      - {series: 'gpumem_up{instance="n"}', values: 1 0x20}
      - {series: 'gpumem_device_info{instance="n",device="d"}', values: 1 stale}
    alert_rule_test:
      - {alertname: GpumemDown, eval_time: 2m, exp_alerts: []}
      - {alertname: GpumemDeviceLost, eval_time: 20m, exp_alerts: []}
      - alertname: GpumemDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: n, severity: critical}
            exp_annotations: {summary: gpumemd on n does not answer}

  - name: everything else goes wrong
    interval: 1m
    input_series:
      - {series: 'gpumem_up{instance="n"}', values: 1x20}
      - {series: 'node_textfile_mtime_seconds{instance="n",file="gpumem.prom"}', values: 0x20}
      - {series: 'gpumem_device_info{instance="n",device="lost"}', values: 1 stale}
      - {series: 'gpumem_heap_bytes{instance="n",device="d"}', values: 8x20}
      - {series: 'gpumem_problem_info{instance="n",source="x.icd",message="crashed"}', values: 1x20}
      - {series: 'gpumem_reservation_overrun_bytes{instance="n",user="u"}', values: 1048576x20}
      - {series: 'gpumem_longest_wait_seconds{instance="n"}', values: 3600x20}
    alert_rule_test:
      - alertname: GpumemMetricsStale
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n, file: gpumem.prom, severity: warning}
            exp_annotations: {summary: gpumem-metrics.timer on n has stopped}
      - alertname: GpumemDeviceLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n, device: lost, severity: critical}
            exp_annotations: {summary: lost has vanished from n}
      - alertname: GpumemCapacityUnknown
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n, device: d, severity: warning}
            exp_annotations: {summary: d on n does not say how much is free}
      - alertname: GpumemProblem
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n, source: x.icd, message: crashed, severity: warning}
            exp_annotations: {summary: "x.icd on n: crashed"}
      - alertname: GpumemOverrun
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n, user: u, severity: warning}
            exp_annotations: {summary: u uses 1MiB more than reserved on n}
      - alertname: GpumemLongWait
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: n, severity: info}
            exp_annotations: {summary: A request on n has waited 1h 0m 0s for GPU memory}
