# Prometheus alerting rules. The chart replaces the job matcher with one for its own release.
groups:
  - name: pvc-tagger
    rules:
      - alert: PvcTaggerNoLeader
        expr: >-
          max by (namespace, job) (k8s_pvc_tagger_leader{job=~".*pvc-tagger.*"}) == 0
          or absent(k8s_pvc_tagger_leader{job=~".*pvc-tagger.*"})
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: No pvc-tagger replica leads, so nothing is being tagged.
          runbook: docs/reference/monitoring.md#pvctaggernoleader

      # A paused leader retries nothing, so its last failures stand.
      - alert: PvcTaggerResourcesFailing
        expr: >-
          sum by (namespace, job, service) (k8s_pvc_tagger_resources{job=~".*pvc-tagger.*", state="failing"}) > 0
          unless on (namespace, job) k8s_pvc_tagger_paused{job=~".*pvc-tagger.*"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Tagging keeps failing for {{ $value }} {{ $labels.service }} resources."
          runbook: docs/reference/monitoring.md#pvctaggerresourcesfailing

      # A new leader reports 0 until its first pass ends, which "for" leaves time for. A paused one makes no pass.
      - alert: PvcTaggerResyncStale
        expr: >-
          max by (namespace, job) (
          time() - k8s_pvc_tagger_last_resync_timestamp_seconds{job=~".*pvc-tagger.*"}
          > 3 * (k8s_pvc_tagger_resync_interval_seconds{job=~".*pvc-tagger.*"} > 0)
          and k8s_pvc_tagger_leader{job=~".*pvc-tagger.*"} == 1)
          unless on (namespace, job) k8s_pvc_tagger_paused{job=~".*pvc-tagger.*"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: No resync has finished for three intervals, so drift goes unrepaired.
          runbook: docs/reference/monitoring.md#pvctaggerresyncstale

      - alert: PvcTaggerThrottled
        expr: >-
          sum by (namespace, job, service) (rate(k8s_pvc_tagger_cloud_calls_total{job=~".*pvc-tagger.*", result="throttled"}[5m]))
          / sum by (namespace, job, service) (rate(k8s_pvc_tagger_cloud_calls_total{job=~".*pvc-tagger.*"}[5m])) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.service }} are throttled."
          runbook: docs/reference/monitoring.md#pvctaggerthrottled

      - alert: PvcTaggerDegraded
        expr: >-
          max by (namespace, job, capability) (k8s_pvc_tagger_degraded{job=~".*pvc-tagger.*"}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "pvc-tagger lacks a permission and runs without {{ $labels.capability }}."
          runbook: docs/reference/monitoring.md#pvctaggerdegraded

      # Sooner than PvcTaggerDegraded, since it is the tagging itself that has stopped.
      - alert: PvcTaggerWatchLost
        expr: >-
          max by (namespace, job, capability) (
          k8s_pvc_tagger_degraded{job=~".*pvc-tagger.*", capability=~"claims|volumes"}) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "pvc-tagger cannot watch {{ $labels.capability }}, so changes to them go untagged."
          runbook: docs/reference/monitoring.md#pvctaggerwatchlost

      # The threshold is a tenth of the fleet, but between 10 and 200 tags. A young process's counters count whole,
      # since increase() misses what new flags did before the first scrape.
      - alert: PvcTaggerMassChange
        expr: >-
          sum by (namespace, job) (
          k8s_pvc_tagger_tag_changes_total{job=~".*pvc-tagger.*", change!="added"}
          and ignoring (change) (time() - process_start_time_seconds{job=~".*pvc-tagger.*"} < 900)
          or increase(k8s_pvc_tagger_tag_changes_total{job=~".*pvc-tagger.*", change!="added"}[15m]))
          > clamp(max_over_time(
          sum by (namespace, job) (k8s_pvc_tagger_resources{job=~".*pvc-tagger.*", state!="ignored"})[15m:1m]
          ) / 10, 10, 200)
        labels:
          severity: warning
        annotations:
          summary: 'pvc-tagger removed or changed about {{ $value | printf "%.0f" }} tags in 15 minutes.'
          runbook: docs/reference/monitoring.md#pvctaggermasschange

      - alert: PvcTaggerChangeHeld
        expr: >-
          max by (namespace, job) (k8s_pvc_tagger_held_changes{job=~".*pvc-tagger.*"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} tag changes are held until they are approved or taken back."
          runbook: docs/reference/monitoring.md#pvctaggerchangeheld

      - alert: PvcTaggerTagRepaired
        expr: >-
          sum by (namespace, job) (
          k8s_pvc_tagger_guarded_tags_repaired_total{job=~".*pvc-tagger.*"}
          and (time() - process_start_time_seconds{job=~".*pvc-tagger.*"} < 900)
          or increase(k8s_pvc_tagger_guarded_tags_repaired_total{job=~".*pvc-tagger.*"}[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Someone changed an enforced or protected tag in the cloud, and pvc-tagger put it back.
          runbook: docs/reference/monitoring.md#pvctaggertagrepaired

      # Looking back 5 minutes keeps a restart or a failover from starting the hour again.
      - alert: PvcTaggerPaused
        expr: >-
          max by (namespace, job) (max_over_time(k8s_pvc_tagger_paused{job=~".*pvc-tagger.*"}[5m])) == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: pvc-tagger has been paused for an hour, so nothing is being tagged.
          runbook: docs/reference/monitoring.md#pvctaggerpaused
