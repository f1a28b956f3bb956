# Alert rules for Prometheus. Standbys are scraped too, so most rules judge a pipeline and not an instance.
groups:
  - name: twincommit
    rules:
      # A pipeline whose instances are all gone has no series, so it is remembered for a day.
      - alert: TwinCommitNoActiveInstance
        expr: |
          max by (pipeline) (max_over_time(twincommit_build_info[1d]))
            unless max by (pipeline) (twincommit_state{state="running"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No instance is running the pipeline {{ $labels.pipeline }}.
          description: Nothing is replicated, and the source keeps its log. The status page or the last log line has the cause.

      - alert: TwinCommitInstanceDown
        expr: up{job=~".*twincommit.*"} == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The instance at {{ $labels.instance }} does not answer.
          description: Its pipeline has no standby, or does not run at all. Its last log line has the cause.

      # A lake's lag rises to commit_interval before each commit. Keep the limit above that.
      - alert: TwinCommitLagHigh
        expr: max by (pipeline) (twincommit_lag_seconds) > 300
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The pipeline {{ $labels.pipeline }} is {{ $value | humanizeDuration }} behind.
          description: Look for locks or load on the target, and for a large transaction in the source.

      # Keep the limit well below max_slot_wal_keep_size and the source's free disk.
      - alert: TwinCommitRetainedLogHigh
        expr: max by (pipeline) (twincommit_retained_log_bytes) > 10 * 2^30
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: The source keeps {{ $value | humanize1024 }}B of log for the pipeline {{ $labels.pipeline }}.
          description: That can fill its disk. Let the pipeline catch up, or end the source's oldest open transaction.

      - alert: TwinCommitTableBlocked
        expr: max by (pipeline, table) (twincommit_table_blocked) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The table {{ $labels.table }} of the pipeline {{ $labels.pipeline }} is blocked.
          description: Its copy is getting stale. The status page and `twincommit status` have the cause and the fix.

      # The lag does not count such tables. Keep the time above that of your longest copy.
      - alert: TwinCommitCopySlow
        expr: sum by (pipeline) (twincommit_tables{state=~"pending|copying|catching_up"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The pipeline {{ $labels.pipeline }} has had tables waiting for their copies for an hour.
          description: They are stale until then. The status page has their progress, and the log what they wait for.

      # A short outage does not raise this, however many tries it takes.
      - alert: TwinCommitReconnectLoop
        expr: sum by (pipeline) (increase(twincommit_reconnects_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The pipeline {{ $labels.pipeline }} has been failing and trying again for 15 minutes.
          description: Its log has the cause and the fix of each failure.
