# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: an election, or one node that is cut off, is no outage
    interval: 1m
    input_series:
      - {series: 'flotilla_shard_has_leader{job="f",instance="a",shard="0"}', values: '0x10'}
      - {series: 'flotilla_shard_has_leader{job="f",instance="b",shard="0"}', values: '1 0 1 1 0x6'}
    promql_expr_test:
      - eval_time: 1m
        expr: &firing sum without (alertstate, severity, job) (ALERTS{alertstate="firing"})
      - eval_time: 3m
        expr: *firing
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FlotillaNoLeader",shard="0"}', value: 1}

  - name: a restart loses no copy
    interval: 1m
    input_series:
      - {series: 'flotilla_shard_copies{job="f",instance="a",shard="0"}', values: '3 2 2 3 2x10'}
      - {series: 'flotilla_shard_wanted_copies{job="f",instance="b",shard="0"}', values: '3x14'}
    promql_expr_test:
      - eval_time: 7m
        expr: *firing
      - eval_time: 10m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FlotillaLostCopy",shard="0"}', value: 1}

  - name: a disk is nearly full, or soon will be
    interval: 1m
    input_series:
      - {series: 'flotilla_disk_size_bytes{job="f",instance="a"}', values: '1000x60'}
      - {series: 'flotilla_disk_size_bytes{job="f",instance="b"}', values: '1000x60'}
      - {series: 'flotilla_disk_size_bytes{job="f",instance="c"}', values: '1000x60'}
      - {series: 'flotilla_disk_free_bytes{job="f",instance="a"}', values: '50x60'}
      - {series: 'flotilla_disk_free_bytes{job="f",instance="b"}', values: '390-2x60'}
      - {series: 'flotilla_disk_free_bytes{job="f",instance="c"}', values: '300x60'}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
      - eval_time: 60m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FlotillaDiskFilling",instance="a"}', value: 1}
          - {labels: '{alertname="FlotillaDiskFilling",instance="b"}', value: 1}

  - name: a disk fails for more than a moment
    interval: 1m
    input_series:
      - {series: 'flotilla_shard_disk_failing{job="f",instance="a",shard="0"}', values: '1 0 1x5'}
    promql_expr_test:
      - eval_time: 2m
        expr: *firing
      - eval_time: 4m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FlotillaDiskFailing",instance="a"}', value: 1}

  - name: one disk of two is slow
    interval: 1m
    input_series:
      - {series: 'flotilla_shard_fsync_duration_seconds_bucket{job="f",instance="a",shard="0",le="0.1"}', values: '0+950x20'}
      - {series: 'flotilla_shard_fsync_duration_seconds_bucket{job="f",instance="a",shard="0",le="1"}', values: '0+1000x20'}
      - {series: 'flotilla_shard_fsync_duration_seconds_bucket{job="f",instance="a",shard="0",le="+Inf"}', values: '0+1000x20'}
      - {series: 'flotilla_shard_fsync_duration_seconds_bucket{job="f",instance="b",shard="0",le="0.1"}', values: '0+999x20'}
      - {series: 'flotilla_shard_fsync_duration_seconds_bucket{job="f",instance="b",shard="0",le="1"}', values: '0+1000x20'}
      - {series: 'flotilla_shard_fsync_duration_seconds_bucket{job="f",instance="b",shard="0",le="+Inf"}', values: '0+1000x20'}
    promql_expr_test:
      - eval_time: 5m
        expr: *firing
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FlotillaSlowFsync",instance="a"}', value: 1}

  - name: slots move slowly, and then stop
    interval: 1m
    input_series:
      - {series: 'flotilla_cluster_moving_slots{job="f",instance="a"}', values: '0 4000x7 3000x7 2000x30'}
    promql_expr_test:
      - eval_time: 25m
        expr: *firing
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FlotillaStuckMove"}', value: 1}

  - name: backups stop
    interval: 1m
    input_series:
      - {series: 'flotilla_last_backup_timestamp_seconds{job="f",instance="a"}', values: '60x1700'}
    promql_expr_test:
      - eval_time: 25h
        expr: *firing
      - eval_time: 27h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FlotillaOldBackup"}', value: 1}

  - name: backups never begin
    interval: 1m
    input_series:
      - {series: 'flotilla_last_backup_timestamp_seconds{job="f",instance="a"}', values: '0x1700'}
      - {series: 'flotilla_process_start_time_seconds{job="f",instance="a"}', values: '0x1700'}
    promql_expr_test:
      - eval_time: 25h
        expr: *firing
      - eval_time: 27h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FlotillaOldBackup"}', value: 1}

  - name: the last node stops, and so does something else
    interval: 1m
    input_series:
      - {series: 'flotilla_build_info{job="f",instance="a"}', values: '1 1 stale'}
      - {series: 'up{job="f",instance="a"}', values: '1 1 0x20'}
      - {series: 'up{job="other",instance="x"}', values: '0x20'}
    promql_expr_test:
      - eval_time: 3m
        expr: *firing
      - eval_time: 15m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="FlotillaNodeDown",instance="a"}', value: 1}
