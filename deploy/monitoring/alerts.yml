# Alert rules for Prometheus. They take each scrape job for one cluster.
# Put the address at which your team reads Flotilla's docs in front of each runbook_url.
groups:
  - name: flotilla
    rules:
      - alert: FlotillaNoLeader
        expr: max by (job, shard) (flotilla_shard_has_leader) == 0
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: Shard {{ $labels.shard }} of {{ $labels.job }} has no leader.
          runbook_url: docs/monitoring.md#no-leader

      - alert: FlotillaLostCopy
        expr: max by (job, shard) (flotilla_shard_copies) < max by (job, shard) (flotilla_shard_wanted_copies)
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Shard {{ $labels.shard }} of {{ $labels.job }} is down to {{ $value }} working copies.
          runbook_url: docs/monitoring.md#lost-copy

      - alert: FlotillaDiskFilling
        expr: |
          flotilla_disk_free_bytes / flotilla_disk_size_bytes < 0.1
          or flotilla_disk_free_bytes / flotilla_disk_size_bytes < 0.4 and predict_linear(flotilla_disk_free_bytes[1h], 4 * 3600) < 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The disk of {{ $labels.instance }} is filling, and has {{ $value | humanizePercentage }} left.
          runbook_url: docs/monitoring.md#disk-filling

      - alert: FlotillaDiskFailing
        expr: max by (job, instance) (flotilla_shard_disk_failing) == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot write its log."
          runbook_url: docs/monitoring.md#disk-failing

      - alert: FlotillaSlowFsync
        expr: histogram_quantile(0.99, sum by (job, instance, le) (rate(flotilla_shard_fsync_duration_seconds_bucket[5m]))) > 0.1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: One durable write in a hundred takes over 100 ms on {{ $labels.instance }}.
          runbook_url: docs/monitoring.md#slow-fsync

      - alert: FlotillaStuckMove
        expr: min by (job) (flotilla_cluster_moving_slots) > 0 and max by (job) (changes(flotilla_cluster_moving_slots[10m])) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} slots of {{ $labels.job }} are waiting to move, and none is arriving."
          runbook_url: docs/monitoring.md#stuck-move

      - alert: FlotillaOldBackup
        expr: |
          time() - (max by (job) (flotilla_last_backup_timestamp_seconds) > 0) > 26 * 3600
          or max by (job) (flotilla_last_backup_timestamp_seconds) == 0
            and time() - min by (job) (flotilla_process_start_time_seconds) > 26 * 3600
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} has had no backup for over a day."
          runbook_url: docs/monitoring.md#old-backup

      - alert: FlotillaNodeDown
        expr: up == 0 and on (job) count by (job) (last_over_time(flotilla_build_info[1d]))
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Prometheus gets no metrics from {{ $labels.instance }}.
          runbook_url: docs/monitoring.md#node-down
