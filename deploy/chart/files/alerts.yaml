# Prometheus rules. The chart's PrometheusRule is made from this file.
groups:
  - name: coppice
    rules:
      # A queue's depth is known even where its operator is not scraped, so a fall counts as progress.
      - alert: CoppiceQueueStuck
        expr: |
          max by (name, operator_namespace) (workqueue_oldest_waiting_seconds) > 300
          unless max by (name, operator_namespace) (max_over_time(workqueue_paused[2m])) == 1
          unless sum by (name, operator_namespace) (increase(workqueue_work_duration_seconds_count[5m])) > 0
          unless max by (name, operator_namespace) (resets(workqueue_depth[5m])) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Keys have waited {{ $value | humanizeDuration }} in {{ with $labels.operator_namespace }}{{ . }}:{{ end }}{{ $labels.name }}, and none completes.
          runbook: docs/operations.md#coppicequeuestuck

      # An operator that is down queues nothing either, so its queue can look healthily empty.
      - alert: CoppiceQueueHasNoWorker
        expr: |
          max by (name, operator_namespace) (workqueue_workers) == 0
          unless max by (name, operator_namespace) (workqueue_paused) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No live worker takes keys from {{ with $labels.operator_namespace }}{{ . }}:{{ end }}{{ $labels.name }}.
          runbook: docs/operations.md#coppicequeuehasnoworker

      - alert: CoppiceKeysKeepFailing
        expr: |
          max by (name, operator_namespace) (workqueue_oldest_failing_seconds) > 900
          unless max by (name, operator_namespace) (workqueue_paused) == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A key of {{ with $labels.operator_namespace }}{{ . }}:{{ end }}{{ $labels.name }} has been failing for {{ $value | humanizeDuration }}.
          runbook: docs/operations.md#coppicekeyskeepfailing

      # Go controllers export this metric too. Only Coppice's queues have workqueue_workers.
      - alert: CoppiceReconcileHangs
        expr: |
          max by (name, operator_namespace) (workqueue_longest_running_processor_seconds) > 600
          and max by (name, operator_namespace) (workqueue_workers)
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A run of {{ with $labels.operator_namespace }}{{ . }}:{{ end }}{{ $labels.name }} has gone on for {{ $value | humanizeDuration }}.
          runbook: docs/operations.md#coppicereconcilehangs

      - alert: CoppiceRedisUnreachable
        expr: min by (job) (coppice_redis_up) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A replica of {{ $labels.job }} cannot reach Redis.
          runbook: docs/operations.md#coppiceredisunreachable

      # Buffered adds are in no queue yet, so depth and age stay at zero.
      - alert: CoppiceRedisRefusesWork
        expr: |
          max by (name, operator_namespace) (workqueue_unsent_adds) > 0
          unless sum by (name, operator_namespace) (increase(workqueue_adds_total[2m])) > 0
          unless on () max(coppice_redis_up) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: '{{ $value }} keys for {{ with $labels.operator_namespace }}{{ . }}:{{ end }}{{ $labels.name }} cannot be written to Redis, which may be full.'
          runbook: docs/operations.md#coppiceredisrefuseswork

      - alert: CoppiceRedisMayEvict
        expr: max(coppice_redis_eviction_unsafe) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Redis may drop queued keys when it is full.
          runbook: docs/operations.md#coppiceredismayevict

      - alert: CoppiceNamespaceForbidden
        expr: max by (job, kind, watched_namespace) (coppice_cache_degraded_seconds{state="forbidden"}) > 600
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }} may not read {{ $labels.kind }} in {{ $labels.watched_namespace }}.'
          runbook: docs/operations.md#coppicenamespaceforbidden

      - alert: CoppiceWatchStale
        expr: max by (job, kind) (coppice_cache_degraded_seconds{state=~"disconnected|syncing"}) > 300
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.job }} has not heard about {{ $labels.kind }} for {{ $value | humanizeDuration }}.'
          runbook: docs/operations.md#coppicewatchstale

      - alert: CoppiceTreeFeedStale
        expr: |
          max by (job) (coppice_tree_feed_staleness_seconds) > 60
          unless min by (job) (coppice_redis_up) == 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.job }} has had no word of the tree for {{ $value | humanizeDuration }}.'
          runbook: docs/operations.md#coppicetreefeedstale

      - alert: CoppicePropagationConflict
        expr: max by (resource) (coppice_hierarchy_propagation_conflicts) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} {{ $labels.resource }} are not copied down, since their names are taken.'
          runbook: docs/operations.md#coppicepropagationconflict

      - alert: CoppiceNamespacesOrphaned
        expr: max(coppice_hierarchy_orphans) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} namespaces have lost their parent or their anchor.'
          runbook: docs/operations.md#coppicenamespacesorphaned

      - alert: CoppiceExporterAbsent
        expr: |
          absent(workqueue_workers{name="coppice-health-observer.healthcheck"})
          unless on () max(coppice_redis_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Nothing exports the queues' gauges, so a stuck queue would go unnoticed.
          runbook: docs/operations.md#coppiceexporterabsent
