# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a healthy lake, a standby, a takeover and one short outage raise nothing
    interval: 1m
    input_series:
      - {series: 'up{job="twincommit", instance="a"}', values: 1x9 0x2 1x30}
      - {series: 'twincommit_build_info{pipeline="shop", instance="a"}', values: 1x9 stale _x2 1x30}
      - {series: 'twincommit_build_info{pipeline="shop", instance="b"}', values: 1x40}
      - {series: 'twincommit_state{pipeline="shop", instance="a", state="running"}', values: 1x9 stale _x2 0x30}
      - {series: 'twincommit_state{pipeline="shop", instance="b", state="running"}', values: 0x10 1x9 0x1 1x20}
      - {series: 'twincommit_reconnects_total{pipeline="shop", instance="b"}', values: 0x20 12 24x20}
      - {series: 'twincommit_lag_seconds{pipeline="shop", instance="b"}', values: 59x20 400x3 59x20}
      - {series: 'twincommit_retained_log_bytes{pipeline="shop", instance="b"}', values: 1000000000x40}
      - {series: 'twincommit_table_blocked{pipeline="shop", instance="b", table="public.a"}', values: _x30 1x1 stale}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 40m, exp_samples: []}

  - name: only a standby is left, or nothing
    interval: 1m
    input_series:
      - {series: 'twincommit_build_info{pipeline="waits", instance="a"}', values: 1x60}
      - {series: 'twincommit_state{pipeline="waits", instance="a", state="running"}', values: 0x60}
      - {series: 'twincommit_state{pipeline="waits", instance="a", state="standby"}', values: 1x60}
      - {series: 'twincommit_build_info{pipeline="gone", instance="b"}', values: 1x4 stale}
      - {series: 'twincommit_state{pipeline="gone", instance="b", state="running"}', values: 1x4 stale}
      - {series: 'up{job="twincommit", instance="b"}', values: 1x4 0x60}
      - {series: 'up{job="other", instance="c"}', values: 0x60}
    alert_rule_test:
      - {alertname: TwinCommitNoActiveInstance, eval_time: 4m, exp_alerts: []}
      - alertname: TwinCommitNoActiveInstance
        eval_time: 60m
        exp_alerts:
          - exp_labels: {pipeline: waits, severity: critical}
            exp_annotations:
              summary: No instance is running the pipeline waits.
              description: &idle Nothing is replicated, and the source keeps its log. The status page or the last log line has the cause.
          - exp_labels: {pipeline: gone, severity: critical}
            exp_annotations:
              summary: No instance is running the pipeline gone.
              description: *idle
      - alertname: TwinCommitInstanceDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: twincommit, instance: b, severity: warning}
            exp_annotations:
              summary: The instance at b does not answer.
              description: Its pipeline has no standby, or does not run at all. Its last log line has the cause.

  - name: lag and retained log stay high through a takeover
    interval: 1m
    input_series:
      - {series: 'twincommit_lag_seconds{pipeline="shop", instance="a"}', values: 600x4 stale}
      - {series: 'twincommit_lag_seconds{pipeline="shop", instance="b"}', values: _x5 600x10}
      - {series: 'twincommit_retained_log_bytes{pipeline="shop", instance="a"}', values: 12884901888x4 stale}
      - {series: 'twincommit_retained_log_bytes{pipeline="shop", instance="b"}', values: _x5 12884901888x10}
    alert_rule_test:
      - {alertname: TwinCommitLagHigh, eval_time: 9m, exp_alerts: []}
      - alertname: TwinCommitLagHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pipeline: shop, severity: warning}
            exp_annotations:
              summary: The pipeline shop is 10m 0s behind.
              description: Look for locks or load on the target, and for a large transaction in the source.
      - alertname: TwinCommitRetainedLogHigh
        eval_time: 10m
        exp_alerts:
          - exp_labels: {pipeline: shop, severity: critical}
            exp_annotations:
              summary: The source keeps 12GiB of log for the pipeline shop.
              description: That can fill its disk. Let the pipeline catch up, or end the source's oldest open transaction.

  - name: a table is blocked, and then mended
    interval: 1m
    input_series:
      - {series: 'twincommit_table_blocked{pipeline="shop", instance="a", table="public.orders"}', values: 1x9 stale}
    alert_rule_test:
      - alertname: TwinCommitTableBlocked
        eval_time: 5m
        exp_alerts:
          - exp_labels: {pipeline: shop, table: public.orders, severity: warning}
            exp_annotations:
              summary: The table public.orders of the pipeline shop is blocked.
              description: Its copy is getting stale. The status page and `twincommit status` have the cause and the fix.
      - {alertname: TwinCommitTableBlocked, eval_time: 10m, exp_alerts: []}

  - name: a table waits for its copy, is copied, and then streams
    interval: 1m
    input_series:
      - {series: 'twincommit_tables{pipeline="shop", instance="a", state="pending"}', values: 1x30 0x60}
      - {series: 'twincommit_tables{pipeline="shop", instance="a", state="copying"}', values: 0x30 1x35 0x24}
      - {series: 'twincommit_tables{pipeline="shop", instance="a", state="streaming"}', values: 3x91}
    alert_rule_test:
      - {alertname: TwinCommitCopySlow, eval_time: 55m, exp_alerts: []}
      - alertname: TwinCommitCopySlow
        eval_time: 62m
        exp_alerts:
          - exp_labels: {pipeline: shop, severity: warning}
            exp_annotations:
              summary: The pipeline shop has had tables waiting for their copies for an hour.
              description: They are stale until then. The status page has their progress, and the log what they wait for.
      - {alertname: TwinCommitCopySlow, eval_time: 80m, exp_alerts: []}

  - name: it fails once a minute, though each scrape finds it running
    interval: 1m
    input_series:
      - {series: 'twincommit_reconnects_total{pipeline="shop", instance="a"}', values: 0+1x20}
    alert_rule_test:
      - alertname: TwinCommitReconnectLoop
        eval_time: 17m
        exp_alerts:
          - exp_labels: {pipeline: shop, severity: warning}
            exp_annotations:
              summary: The pipeline shop has been failing and trying again for 15 minutes.
              description: Its log has the cause and the fix of each failure.
