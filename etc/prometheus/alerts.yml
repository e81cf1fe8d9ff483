groups:
  - name: gpumem
    rules:
      - alert: GpumemDown
        expr: gpumem_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "gpumemd on {{ $labels.instance }} does not answer"

      - alert: GpumemMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~"(.*/)?gpumem\\.prom"} > 300
        labels: {severity: warning}
        annotations:
          summary: "gpumem-metrics.timer on {{ $labels.instance }} has stopped"

      - alert: GpumemDeviceLost
        expr: >
          (max by (instance, device) (max_over_time(gpumem_device_info[1d]))
            unless on (instance, device) gpumem_device_info)
          and on (instance) gpumem_up == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} has vanished from {{ $labels.instance }}"

      - alert: GpumemCapacityUnknown
        expr: gpumem_heap_bytes unless gpumem_available_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} does not say how much is free"

      - alert: GpumemProblem
        expr: gpumem_problem_info == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.source }} on {{ $labels.instance }}: {{ $labels.message }}"

      - alert: GpumemOverrun
        expr: gpumem_reservation_overrun_bytes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.user }} uses {{ $value | humanize1024 }}B more than reserved on {{ $labels.instance }}"

      - alert: GpumemLongWait
        expr: gpumem_longest_wait_seconds > 1800
        labels: {severity: info}
        annotations:
          summary: "A request on {{ $labels.instance }} has waited {{ $value | humanizeDuration }} for GPU memory"
