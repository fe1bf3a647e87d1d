rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: drills
    interval: 1m
    input_series:
      - {series: 'holdfast_holds', values: 1x3100}
      - {series: 'kube_cronjob_status_last_schedule_time{cronjob="holdfast-drill-passes"}', values: 0+60x3100}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="holdfast-drill-passes"}', values: 30+60x3100}
      - {series: 'kube_cronjob_created{cronjob="holdfast-drill-passes"}', values: 0x3100}
      - {series: 'kube_cronjob_status_last_schedule_time{cronjob="holdfast-drill-running"}', values: 100x30}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="holdfast-drill-running"}', values: 50x30}
      - {series: 'kube_cronjob_status_active{cronjob="holdfast-drill-running"}', values: 1x30}
      - {series: 'kube_cronjob_status_last_schedule_time{cronjob="holdfast-drill-failed"}', values: 100x30}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="holdfast-drill-failed"}', values: 50x30}
      - {series: 'kube_cronjob_status_active{cronjob="holdfast-drill-failed"}', values: 0x30}
      - {series: 'kube_cronjob_status_last_schedule_time{cronjob="holdfast-drill-never-passed"}', values: 100x30}
      - {series: 'kube_cronjob_status_last_schedule_time{cronjob="not-a-drill"}', values: 100x30}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="holdfast-drill-suspended"}', values: 50x3100}
      - {series: 'kube_cronjob_created{cronjob="holdfast-drill-never-ran"}', values: 0x3100}
    promql_expr_test:
      - eval_time: 20m
        expr: count by (alertname, cronjob) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="HoldfastDrillFailed", cronjob="holdfast-drill-failed"}', value: 1}
          - {labels: '{alertname="HoldfastDrillFailed", cronjob="holdfast-drill-never-passed"}', value: 1}
      - eval_time: 51h
        expr: count by (alertname, cronjob) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="HoldfastDrillOverdue", cronjob="holdfast-drill-suspended"}', value: 1}
          - {labels: '{alertname="HoldfastDrillOverdue", cronjob="holdfast-drill-never-ran"}', value: 1}

  - name: a controller that is well for 7 hours, has every trouble for 7, and then goes
    interval: 1m
    input_series:
      - {series: 'holdfast_holds{pod="leader"}', values: 3x840}
      - {series: 'holdfast_empty_backups{pod="standby"}', values: 0x840}
      - {series: 'holdfast_empty_backups{pod="leader"}', values: 0x420 1x420}
      - {series: 'holdfast_claims_without_data{pod="leader"}', values: 0x420 1x420}
      - {series: 'holdfast_orphaned_holds{pod="leader"}', values: 0x420 1x420}
      - {series: 'holdfast_blocked_snapshots{pod="leader"}', values: 0x420 1x420}
      - {series: 'holdfast_blocked_claims{pod="leader"}', values: 0x420 1x420}
      - {series: 'holdfast_paused_objects{pod="leader"}', values: 0x420 1x420}
    promql_expr_test:
      - {eval_time: 7h, expr: ALERTS, exp_samples: []}
      - eval_time: 14h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="HoldfastEmptyBackup"}', value: 1}
          - {labels: '{alertname="HoldfastClaimsWithoutData"}', value: 1}
          - {labels: '{alertname="HoldfastOrphanedHolds"}', value: 1}
          - {labels: '{alertname="HoldfastSnapshotsBlocked"}', value: 1}
          - {labels: '{alertname="HoldfastClaimsBlocked"}', value: 1}
          - {labels: '{alertname="HoldfastPaused"}', value: 1}
      - eval_time: 15h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="HoldfastControllerDown"}', value: 1}

  - name: data without a backup
    interval: 5m
    input_series:
      - {series: 'holdfast_holds', values: 0x400}
      - {series: 'holdfast_namespace_claims{namespace="forgotten"}', values: 1x400}
      - {series: 'holdfast_namespace_without_backup_since_timestamp_seconds{namespace="forgotten"}', values: 1x400}
      # Its new claim is in the next nightly backup.
      - {series: 'holdfast_namespace_claims{namespace="nightly"}', values: 1x400}
      - {series: 'holdfast_namespace_without_backup_since_timestamp_seconds{namespace="nightly"}', values: 1x288 stale}
      - {series: 'holdfast_namespace_claims{namespace="hourly"}', values: 1x400}
      - {series: 'holdfast_namespace_max_age_seconds{namespace="hourly"}', values: 7200x400}
      - {series: 'holdfast_namespace_without_backup_since_timestamp_seconds{namespace="hourly"}', values: 1x48 stale}
    promql_expr_test:
      - {eval_time: 2h, expr: ALERTS, exp_samples: []}
      - {eval_time: 23h, expr: ALERTS, exp_samples: []}
    alert_rule_test:
      - eval_time: 3h
        alertname: HoldfastNoBackup
        exp_alerts:
          - exp_labels: {namespace: hourly, severity: critical}
            exp_annotations:
              summary: Namespace hourly has PVCs whose data no backup has. See holdfast check hourly.
              runbook_url: docs/runbook.md#a-namespace-has-no-backup
      - eval_time: 27h
        alertname: HoldfastNoBackup
        exp_alerts:
          - exp_labels: {namespace: forgotten, severity: critical}
            exp_annotations:
              summary: Namespace forgotten has PVCs whose data no backup has. See holdfast check forgotten.
              runbook_url: docs/runbook.md#a-namespace-has-no-backup

  - name: backups that are too old
    interval: 1m
    input_series:
      - {series: 'holdfast_holds', values: 0x200}
      - {series: 'holdfast_namespace_max_age_seconds{namespace="running"}', values: 3600x200}
      - {series: 'holdfast_namespace_created_timestamp_seconds{namespace="running"}', values: 1x200}
      - {series: 'holdfast_namespace_last_whole_backup_timestamp_seconds{namespace="running"}', values: 1+60x200}
      - {series: 'holdfast_namespace_max_age_seconds{namespace="stopped"}', values: 3600x200}
      - {series: 'holdfast_namespace_last_whole_backup_timestamp_seconds{namespace="stopped"}', values: 1x200}
      - {series: 'holdfast_namespace_last_whole_backup_timestamp_seconds{namespace="without-a-limit"}', values: 1x200}
      - {series: 'holdfast_namespace_max_age_seconds{namespace="never"}', values: 3600x200}
      - {series: 'holdfast_namespace_created_timestamp_seconds{namespace="never"}', values: 3600x200}
      - {series: 'holdfast_namespace_last_whole_backup_timestamp_seconds{namespace="never"}', values: 0x200}
      - {series: 'holdfast_namespace_max_age_seconds{namespace="not-read-yet"}', values: 3600x200}
      - {series: 'holdfast_namespace_created_timestamp_seconds{namespace="not-read-yet"}', values: 1x200}
    promql_expr_test:
      - {eval_time: 59m, expr: ALERTS, exp_samples: []}
      - eval_time: 90m
        expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="HoldfastBackupTooOld", namespace="stopped"}', value: 1}
      - eval_time: 3h
        expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="HoldfastBackupTooOld", namespace="stopped"}', value: 1}
          - {labels: '{alertname="HoldfastBackupTooOld", namespace="never"}', value: 1}

  - name: a window that ends after 25 hours, and is stopped after 3
    interval: 1m
    input_series:
      - {series: 'holdfast_holds', values: 0x200}
      - {series: 'holdfast_namespace_only_copy_deadline_timestamp_seconds{namespace="shop", window="trash"}', values: 90000x180 stale}
      - {series: 'holdfast_namespace_only_copy_deadline_timestamp_seconds{namespace="shop", window="retention"}', values: 900000x200}
    promql_expr_test:
      - {eval_time: 59m, expr: ALERTS, exp_samples: []}
      - {eval_time: 185m, expr: ALERTS, exp_samples: []}
    alert_rule_test:
      - eval_time: 2h
        alertname: HoldfastOnlyCopyExpiring
        exp_alerts:
          - exp_labels: {namespace: shop, window: trash, severity: critical}
            exp_annotations:
              summary: The trash window destroys data of namespace shop at 1970-01-02 01:00:00 +0000 UTC, and no backup has it.
              runbook_url: docs/runbook.md#a-window-is-about-to-destroy-the-only-copy

  - name: two deletions after 10 minutes, one of which a restart forgets
    interval: 1m
    input_series:
      - {series: 'holdfast_holds', values: 0x100}
      - {series: 'holdfast_namespace_deleted_timestamp_seconds{namespace="shop"}', values: _x10 600x90}
      - {series: 'holdfast_namespace_deleted_timestamp_seconds{namespace="bank"}', values: _x10 600x5 stale}
    promql_expr_test:
      - {eval_time: 9m, expr: ALERTS, exp_samples: []}
      - {eval_time: 10m, expr: 'count(ALERTS{alertname="HoldfastNamespaceDeleted", alertstate="firing"})', exp_samples: [{labels: '{}', value: 2}]}
      - {eval_time: 65m, expr: 'count(ALERTS{alertname="HoldfastNamespaceDeleted", alertstate="firing"})', exp_samples: [{labels: '{}', value: 2}]}
      - {eval_time: 75m, expr: ALERTS, exp_samples: []}

  - name: a controller that sees all for an hour, and then does not
    interval: 1m
    input_series:
      - {series: 'holdfast_holds', values: 0x120}
      - {series: 'holdfast_monitored_namespaces{pod="standby"}', values: 0x120}
      - {series: 'holdfast_monitored_namespaces{pod="leader"}', values: 5x60 0x60}
      - {series: 'holdfast_namespace_unreadable_backups{namespace="shop"}', values: 0x60 1x60}
      - {series: 'holdfast_namespace_unreadable_backups{namespace="bank"}', values: 0x60 3x60}
      - {series: 'holdfast_namespace_max_age_invalid{namespace="shop"}', values: _x61 1x60}
    promql_expr_test:
      - {eval_time: 1h, expr: ALERTS, exp_samples: []}
      - eval_time: 2h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="HoldfastBackupsUnreadable"}', value: 1}
          - {labels: '{alertname="HoldfastNamespacesUnmonitored"}', value: 1}
          - {labels: '{alertname="HoldfastMaxAgeInvalid"}', value: 1}
