# For `promtool test rules`. Samples are a minute apart.
rule_files: [../../deploy/chart/files/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a stuck queue pages, and one that drains, is paused or was just resumed does not
    interval: 1m
    input_series:
      - series: workqueue_oldest_waiting_seconds{name="dead"}
        values: 0+60x10 0x10
      - series: workqueue_depth{name="dead"}
        values: 5+1x10 0x10
      - series: workqueue_oldest_waiting_seconds{name="hung"}
        values: 0+60x20
      - series: workqueue_depth{name="hung"}
        values: 5x20
      - series: workqueue_work_duration_seconds_count{name="hung"}
        values: 40x20
      - series: workqueue_oldest_waiting_seconds{name="draining"}
        values: 0+60x20
      - series: workqueue_depth{name="draining"}
        values: 9000+10x20
      - series: workqueue_work_duration_seconds_count{name="draining"}
        values: 0+100x20
      - series: workqueue_oldest_waiting_seconds{name="draining-unscraped"}
        values: 0+60x20
      - series: workqueue_depth{name="draining-unscraped"}
        values: 9000-100x20
      - series: workqueue_oldest_waiting_seconds{name="paused"}
        values: 0+60x20
      - series: workqueue_depth{name="paused"}
        values: 5x20
      - series: workqueue_paused{name="paused"}
        values: 1x20
      - series: workqueue_oldest_waiting_seconds{name="resumed"}
        values: 0+60x10 0x10
      - series: workqueue_paused{name="resumed"}
        values: 1x8 0x12
    promql_expr_test:
      - expr: count by (name) (ALERTS{alertname="CoppiceQueueStuck", alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (name) (ALERTS{alertname="CoppiceQueueStuck", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{name="dead"}', value: 1 }, { labels: '{name="hung"}', value: 1 }]
      - expr: count by (name) (ALERTS{alertname="CoppiceQueueStuck", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{name="hung"}', value: 1 }]

  - name: a queue with no worker is reported, and a restart or a pause is not
    interval: 1m
    input_series:
      - series: workqueue_workers{name="gone"}
        values: 2 0x20
      - series: workqueue_workers{name="restarted"}
        values: 2x5 0x3 2x10
      - series: workqueue_workers{name="paused"}
        values: 0x20
      - series: workqueue_paused{name="paused"}
        values: 1x20
    promql_expr_test:
      - expr: count by (name) (ALERTS{alertname="CoppiceQueueHasNoWorker", alertstate="firing"})
        eval_time: 9m
        exp_samples: [{ labels: '{name="gone"}', value: 1 }]

  - name: the health of a queue does not hide its namesake in another namespace
    interval: 1m
    input_series:
      - series: workqueue_workers{name="q", operator_namespace="down"}
        values: 0x20
      - series: workqueue_oldest_waiting_seconds{name="q", operator_namespace="down"}
        values: 0+60x20
      - series: workqueue_workers{name="q", operator_namespace="busy"}
        values: 2x20
      - series: workqueue_work_duration_seconds_count{name="q", operator_namespace="busy"}
        values: 0+100x20
      - series: workqueue_paused{name="q", operator_namespace="paused"}
        values: 1x20
    alert_rule_test:
      - alertname: CoppiceQueueHasNoWorker
        eval_time: 10m
        exp_alerts:
          - exp_labels: { name: q, operator_namespace: down, severity: critical }
            exp_annotations:
              summary: No live worker takes keys from down:q.
              runbook: docs/operations.md#coppicequeuehasnoworker
    promql_expr_test:
      - expr: count by (operator_namespace) (ALERTS{alertname="CoppiceQueueStuck", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{operator_namespace="down"}', value: 1 }]

  - name: keys that sit in backoff are reported, and a stream of passing failures is not
    interval: 1m
    input_series:
      - series: workqueue_oldest_failing_seconds{name="broken"}
        values: 0+60x30
      - series: workqueue_oldest_failing_seconds{name="passing"}
        values: 20x30
      - series: workqueue_oldest_failing_seconds{name="paused"}
        values: 0+60x30
      - series: workqueue_paused{name="paused"}
        values: 1x30
    promql_expr_test:
      - expr: count by (name) (ALERTS{alertname="CoppiceKeysKeepFailing", alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (name) (ALERTS{alertname="CoppiceKeysKeepFailing", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{name="broken"}', value: 1 }]

  - name: a reconcile that hangs is reported, and a slow one or a Go controller's is not
    interval: 1m
    input_series:
      - series: workqueue_longest_running_processor_seconds{name="hung"}
        values: 0+60x20
      - series: workqueue_workers{name="hung"}
        values: 1x20
      - series: workqueue_longest_running_processor_seconds{name="slow"}
        values: 100x20
      - series: workqueue_workers{name="slow"}
        values: 1x20
      - series: workqueue_longest_running_processor_seconds{name="deployment"}
        values: 0+60x20
    promql_expr_test:
      - expr: count by (name) (ALERTS{alertname="CoppiceReconcileHangs", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{name="hung"}', value: 1 }]

  - name: an unreachable Redis pages, and a failover does not
    interval: 1m
    input_series:
      - series: coppice_redis_up{job="cut-off", instance="a"}
        values: 1 0x10
      - series: coppice_redis_up{job="cut-off", instance="b"}
        values: 1x10
      - series: coppice_redis_up{job="failed-over"}
        values: 1x3 0 0 1x5
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="CoppiceRedisUnreachable", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{job="cut-off"}', value: 1 }]

  - name: a full Redis pages, and a busy queue or a Redis that is down does not
    interval: 1m
    input_series:
      - series: workqueue_unsent_adds{name="refused"}
        values: 0 3+1x30
      - series: workqueue_adds_total{name="refused"}
        values: 50x30
      - series: workqueue_unsent_adds{name="busy"}
        values: 200x30
      - series: workqueue_adds_total{name="busy"}
        values: 0+9000x30
      - series: coppice_redis_up
        values: 1x15 0x15
    promql_expr_test:
      - expr: count by (name) (ALERTS{alertname="CoppiceRedisRefusesWork", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{name="refused"}', value: 1 }]
      - expr: count by (name) (ALERTS{alertname="CoppiceRedisRefusesWork", alertstate="firing"})
        eval_time: 25m
        exp_samples: []

  - name: an evicting Redis is reported until it is fixed
    interval: 1m
    input_series:
      - series: coppice_redis_eviction_unsafe
        values: 1x15 0x15
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertname="CoppiceRedisMayEvict", alertstate="firing"})
        eval_time: 12m
        exp_samples: [{ labels: '{alertname="CoppiceRedisMayEvict"}', value: 1 }]
      - expr: count by (alertname) (ALERTS{alertname="CoppiceRedisMayEvict", alertstate="firing"})
        eval_time: 30m
        exp_samples: []

  - name: a namespace that stays forbidden is named, and a late grant is not
    interval: 1m
    input_series:
      - series: coppice_cache_degraded_seconds{job="a", kind="ConfigMap", watched_namespace="refused", state="forbidden"}
        values: 0+60x20
      - series: coppice_cache_degraded_seconds{job="a", kind="ConfigMap", watched_namespace="late", state="forbidden"}
        values: _x13 10 70 stale
      - series: coppice_cache_degraded_seconds{job="a", kind="ConfigMap", watched_namespace="no-crd", state="kind-missing"}
        values: 0+60x20
    promql_expr_test:
      - expr: count by (watched_namespace) (ALERTS{alertname="CoppiceNamespaceForbidden", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{watched_namespace="refused"}', value: 1 }]

  - name: a stale watch is reported, and a short gap or a refusal is not
    interval: 1m
    input_series:
      - series: coppice_cache_degraded_seconds{job="a", kind="Stale", watched_namespace="x", state="disconnected"}
        values: 0+60x20
      - series: coppice_cache_degraded_seconds{job="a", kind="Brief", watched_namespace="x", state="disconnected"}
        values: _x8 10 70 stale
      - series: coppice_cache_degraded_seconds{job="a", kind="Refused", watched_namespace="x", state="forbidden"}
        values: 0+60x20
    promql_expr_test:
      - expr: count by (kind) (ALERTS{alertname="CoppiceWatchStale", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{kind="Stale"}', value: 1 }]

  - name: a stale feed pages, unless Redis is the cause
    interval: 1m
    input_series:
      - series: coppice_tree_feed_staleness_seconds{job="stale"}
        values: 0+60x20
      - series: coppice_redis_up{job="stale"}
        values: 1x20
      - series: coppice_tree_feed_staleness_seconds{job="fresh"}
        values: 1x20
      - series: coppice_tree_feed_staleness_seconds{job="cut-off"}
        values: 0+60x20
      - series: coppice_redis_up{job="cut-off"}
        values: 0x20
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="CoppiceTreeFeedStale", alertstate="firing"})
        eval_time: 10m
        exp_samples: [{ labels: '{job="stale"}', value: 1 }]

  - name: a lasting conflict is reported, and a resolved one is not
    interval: 1m
    input_series:
      - series: coppice_hierarchy_propagation_conflicts{resource="roles"}
        values: 2x20
      - series: coppice_hierarchy_propagation_conflicts{resource="secrets"}
        values: 1x5 0x15
    promql_expr_test:
      - expr: count by (resource) (ALERTS{alertname="CoppicePropagationConflict", alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{resource="roles"}', value: 1 }]

  - name: a lasting orphan is reported, and one that is soon given a parent is not
    interval: 1m
    input_series:
      - series: coppice_hierarchy_orphans
        values: 1x5 0x10 2x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertname="CoppiceNamespacesOrphaned", alertstate="firing"})
        eval_time: 15m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertname="CoppiceNamespacesOrphaned", alertstate="firing"})
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="CoppiceNamespacesOrphaned"}', value: 1 }]

  - name: an absent exporter pages, and a change of leader does not
    interval: 1m
    input_series:
      - series: workqueue_workers{name="coppice-health-observer.healthcheck"}
        values: 2x3 stale _x2 2x3 stale
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertname="CoppiceExporterAbsent", alertstate="firing"})
        eval_time: 6m
        exp_samples: []
      - expr: count by (alertname) (ALERTS{alertname="CoppiceExporterAbsent", alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="CoppiceExporterAbsent"}', value: 1 }]

  - name: an exporter that is absent for want of Redis does not page twice
    interval: 1m
    input_series:
      - series: coppice_redis_up
        values: 0x20
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertname="CoppiceExporterAbsent", alertstate="firing"})
        eval_time: 15m
        exp_samples: []
