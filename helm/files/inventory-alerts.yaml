# Prometheus alerting rules for `inventory --listen`. The chart replaces the job matcher with one for its own release.
groups:
  - name: pvc-tagger-inventory
    rules:
      - alert: PvcTaggerInventoryStale
        expr: >-
          time() - max by (job) (k8s_pvc_tagger_inventory_last_success_timestamp_seconds{job=~".*inventory.*"}) > 3 * 3600
          or absent(k8s_pvc_tagger_inventory_last_success_timestamp_seconds{job=~".*inventory.*"})
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The figures on cost and backups are more than three hours old, or missing.
          runbook: docs/reference/monitoring.md#pvctaggerinventorystale

      - alert: PvcTaggerRequiredTagMissing
        expr: >-
          sum by (job, namespace, key) (k8s_pvc_tagger_inventory_missing_required_volumes{job=~".*inventory.*"}) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Volumes lack a tag that a TagPolicy requires.
          runbook: docs/reference/monitoring.md#pvctaggerrequiredtagmissing

      - alert: PvcTaggerVolumeWithoutBackup
        expr: >-
          sum by (job, namespace) (k8s_pvc_tagger_inventory_volumes{job=~".*inventory.*", backup="uncovered", state=~"in-use|unused|unknown"}) > 0
          and sum by (job, namespace) (max_over_time(k8s_pvc_tagger_inventory_volumes{job=~".*inventory.*", backup="covered"}[7d])) > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: A namespace that has had backups this week has volumes that no backup plan selects.
          runbook: docs/reference/monitoring.md#pvctaggervolumewithoutbackup
