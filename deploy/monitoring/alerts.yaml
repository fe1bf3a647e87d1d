apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: holdfast
spec:
  groups:
    # These read kube-state-metrics.
    - name: holdfast-drills
      rules:
        - alert: HoldfastDrillFailed
          expr: |
            kube_cronjob_status_last_schedule_time{cronjob=~"holdfast-drill.*"}
              unless on (namespace, cronjob) (kube_cronjob_status_last_successful_time >= kube_cronjob_status_last_schedule_time)
              unless on (namespace, cronjob) (kube_cronjob_status_active > 0)
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The last drill of {{ $labels.cronjob }} did not pass. Its Job's log says what was lost, or why it could not run.
            runbook_url: docs/runbook.md#other-alerts
        - alert: HoldfastDrillOverdue
          expr: |
            time() - (
              kube_cronjob_status_last_successful_time{cronjob=~"holdfast-drill.*"}
                or on (namespace, cronjob) kube_cronjob_created{cronjob=~"holdfast-drill.*"}
            ) > 50 * 3600
          labels: {severity: warning}
          annotations:
            summary: No drill of {{ $labels.cronjob }} has passed for two days. See whether it is suspended or failing.
            runbook_url: docs/runbook.md#other-alerts
    # A standby replica reports zeros, hence max.
    - name: holdfast-controller
      rules:
        - alert: HoldfastControllerDown
          expr: absent(holdfast_holds)
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: No Holdfast controller is being scraped. Backups and restores work without it, but the other alerts do not.
            runbook_url: docs/runbook.md#other-alerts
        - alert: HoldfastEmptyBackup
          expr: max(holdfast_empty_backups) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A backup is Completed but empty, or of a deleted namespace, and --from-schedule may pick it. Restore from an earlier one by name.
            runbook_url: docs/runbook.md#other-alerts
        - alert: HoldfastClaimsWithoutData
          expr: max(holdfast_claims_without_data) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: A restored claim did not get its data. See its Event RestoredWithoutData, or holdfast check.
            runbook_url: docs/runbook.md#other-alerts
        - alert: HoldfastOrphanedHolds
          expr: max(holdfast_orphaned_holds) > 0
          for: 6h
          labels: {severity: warning}
          annotations:
            summary: Snapshots are held for backups that this cluster does not have. See holdfast snapshots list.
            runbook_url: docs/runbook.md#other-alerts
        - alert: HoldfastSnapshotsBlocked
          expr: max(holdfast_blocked_snapshots) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Snapshots that nothing needs cannot be destroyed. See holdfast snapshots list.
            runbook_url: docs/runbook.md#other-alerts
        - alert: HoldfastClaimsBlocked
          expr: max(holdfast_blocked_claims) > 0
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: Claims are kept because an annotation does not parse. See holdfast claims.
            runbook_url: docs/runbook.md#other-alerts
        - alert: HoldfastPaused
          expr: max(holdfast_paused_objects) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: Something keeps undoing the controller's edits, and it has paused on those objects. See holdfast claims.
            runbook_url: docs/runbook.md#other-alerts
    # Only the leader has these. max drops the pod's labels, so that an alert stays the same one when the pod changes.
    - name: holdfast-namespaces
      rules:
        # A new PVC has until the next backup is due: its namespace's max-age, or else a day and two hours.
        - alert: HoldfastNoBackup
          expr: |
            max by (namespace) (
              time() - holdfast_namespace_without_backup_since_timestamp_seconds
                > (holdfast_namespace_max_age_seconds or holdfast_namespace_claims * 0 + 26 * 3600)
            )
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Namespace {{ $labels.namespace }} has PVCs whose data no backup has. See holdfast check {{ $labels.namespace }}.
            runbook_url: docs/runbook.md#a-namespace-has-no-backup
        # Without any whole backup, the age counts from the namespace's creation.
        - alert: HoldfastBackupTooOld
          expr: |
            max by (namespace) (
              time() - (
                holdfast_namespace_last_whole_backup_timestamp_seconds > 0
                  or holdfast_namespace_created_timestamp_seconds and holdfast_namespace_last_whole_backup_timestamp_seconds
              ) > holdfast_namespace_max_age_seconds
            )
          for: 10m
          labels: {severity: critical}
          annotations:
            summary: Namespace {{ $labels.namespace }} has had no whole backup for {{ $value | humanizeDuration }}. See holdfast points {{ $labels.namespace }}.
            runbook_url: docs/runbook.md#the-newest-backup-is-too-old
        - alert: HoldfastOnlyCopyExpiring
          expr: min by (namespace, window) (holdfast_namespace_only_copy_deadline_timestamp_seconds) < time() + 24 * 3600
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: The {{ $labels.window }} window destroys data of namespace {{ $labels.namespace }} at {{ $value | humanizeTimestamp }}, and no backup has it.
            runbook_url: docs/runbook.md#a-window-is-about-to-destroy-the-only-copy
        # The range keeps it firing if the controller restarts, and forgets.
        - alert: HoldfastNamespaceDeleted
          expr: max by (namespace) (max_over_time(holdfast_namespace_deleted_timestamp_seconds[1h])) > time() - 3600
          labels: {severity: critical}
          annotations:
            summary: Namespace {{ $labels.namespace }} had data, and was deleted at {{ $value | humanizeTimestamp }}. If that was a mistake, run holdfast recover {{ $labels.namespace }}.
            runbook_url: docs/runbook.md#the-namespace-was-deleted
        # These three say that the ones above cannot fire.
        - alert: HoldfastBackupsUnreadable
          expr: count(max by (namespace) (holdfast_namespace_unreadable_backups) > 0)
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The controller cannot download the backups of {{ $value }} namespace(s), and does not know whether they are protected. Its log says why.
            runbook_url: docs/runbook.md#other-alerts
        - alert: HoldfastNamespacesUnmonitored
          expr: max(holdfast_monitored_namespaces) == 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The controller has no metrics of any namespace. Its log names the rights that it lacks.
            runbook_url: docs/runbook.md#other-alerts
        - alert: HoldfastMaxAgeInvalid
          expr: max by (namespace) (holdfast_namespace_max_age_invalid) > 0
          for: 30m
          labels: {severity: warning}
          annotations:
            summary: The annotation holdfast.dev/max-age of namespace {{ $labels.namespace }} does not parse. Write it as 26h, 7d or off.
            runbook_url: docs/runbook.md#other-alerts
