# Run with: promtool test rules dashboards/alerts.test.yaml
rule_files: [alerts.yaml, inventory-alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a short failover is quiet, a lasting vacancy is not
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_leader{namespace="ops", job="k8s-pvc-tagger", pod="a"}
        values: 1x9 0x40
      - series: k8s_pvc_tagger_leader{namespace="ops", job="k8s-pvc-tagger", pod="b"}
        values: 0x11 1x17 0x20
    alert_rule_test:
      - {alertname: PvcTaggerNoLeader, eval_time: 11m}
      - {alertname: PvcTaggerNoLeader, eval_time: 25m}
      - alertname: PvcTaggerNoLeader
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger}
            exp_annotations: &no-leader
              summary: No pvc-tagger replica leads, so nothing is being tagged.
              runbook: docs/reference/monitoring.md#pvctaggernoleader

  - name: pods that are gone count as no leader
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_leader{namespace="ops", job="k8s-pvc-tagger", pod="a"}
        values: 1x9 stale
    alert_rule_test:
      - {alertname: PvcTaggerNoLeader, eval_time: 9m}
      - alertname: PvcTaggerNoLeader
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: *no-leader

  - name: only failures that outlast the retries alert
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_resources{namespace="ops", job="k8s-pvc-tagger", service="ec2", state="failing"}
        values: 3x30
      - series: k8s_pvc_tagger_resources{namespace="ops", job="k8s-pvc-tagger", service="efs", state="failing"}
        values: 0x9 5x9 0x10
      - series: k8s_pvc_tagger_resources{namespace="ops", job="k8s-pvc-tagger", service="efs", state="invalid"}
        values: 7x30
    alert_rule_test:
      - {alertname: PvcTaggerResourcesFailing, eval_time: 14m}
      - alertname: PvcTaggerResourcesFailing
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger, service: ec2}
            exp_annotations:
              summary: Tagging keeps failing for 3 ec2 resources.
              runbook: docs/reference/monitoring.md#pvctaggerresourcesfailing

  - name: a stalled resync alerts, but not on a standby or with resync off
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_leader{namespace="stalled", job="k8s-pvc-tagger", pod="a"}
        values: 1x90
      - series: k8s_pvc_tagger_resync_interval_seconds{namespace="stalled", job="k8s-pvc-tagger", pod="a"}
        values: 600x90
      - series: k8s_pvc_tagger_last_resync_timestamp_seconds{namespace="stalled", job="k8s-pvc-tagger", pod="a"}
        values: 60x90
      - series: k8s_pvc_tagger_leader{namespace="healthy", job="k8s-pvc-tagger", pod="a"}
        values: 1x90
      - series: k8s_pvc_tagger_resync_interval_seconds{namespace="healthy", job="k8s-pvc-tagger", pod="a"}
        values: 600x90
      - series: k8s_pvc_tagger_last_resync_timestamp_seconds{namespace="healthy", job="k8s-pvc-tagger", pod="a"}
        values: 0+60x90
      - series: k8s_pvc_tagger_leader{namespace="healthy", job="k8s-pvc-tagger", pod="standby"}
        values: 0x90
      - series: k8s_pvc_tagger_resync_interval_seconds{namespace="healthy", job="k8s-pvc-tagger", pod="standby"}
        values: 600x90
      - series: k8s_pvc_tagger_last_resync_timestamp_seconds{namespace="healthy", job="k8s-pvc-tagger", pod="standby"}
        values: 0x90
      - series: k8s_pvc_tagger_leader{namespace="off", job="k8s-pvc-tagger", pod="a"}
        values: 1x90
      - series: k8s_pvc_tagger_resync_interval_seconds{namespace="off", job="k8s-pvc-tagger", pod="a"}
        values: 0x90
      - series: k8s_pvc_tagger_last_resync_timestamp_seconds{namespace="off", job="k8s-pvc-tagger", pod="a"}
        values: 60x90
    alert_rule_test:
      - {alertname: PvcTaggerResyncStale, eval_time: 55m}
      - alertname: PvcTaggerResyncStale
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: stalled, job: k8s-pvc-tagger}
            exp_annotations:
              summary: No resync has finished for three intervals, so drift goes unrepaired.
              runbook: docs/reference/monitoring.md#pvctaggerresyncstale

  - name: sustained throttling alerts, a burst or a trickle does not
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_cloud_calls_total{namespace="ops", job="k8s-pvc-tagger", service="ec2", result="success"}
        values: 0+30x30
      - series: k8s_pvc_tagger_cloud_calls_total{namespace="ops", job="k8s-pvc-tagger", service="ec2", result="throttled"}
        values: 0+10x30
      - series: k8s_pvc_tagger_cloud_calls_total{namespace="ops", job="k8s-pvc-tagger", service="efs", result="success"}
        values: 0+30x30
      - series: k8s_pvc_tagger_cloud_calls_total{namespace="ops", job="k8s-pvc-tagger", service="efs", result="throttled"}
        values: 0x16 500x13
      - series: k8s_pvc_tagger_cloud_calls_total{namespace="ops", job="k8s-pvc-tagger", service="fsx", result="success"}
        values: 0+30x30
      - series: k8s_pvc_tagger_cloud_calls_total{namespace="ops", job="k8s-pvc-tagger", service="fsx", result="throttled"}
        values: 0+1x30
    alert_rule_test:
      - {alertname: PvcTaggerThrottled, eval_time: 10m}
      - alertname: PvcTaggerThrottled
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger, service: ec2}
            exp_annotations:
              summary: 25% of the calls to ec2 are throttled.
              runbook: docs/reference/monitoring.md#pvctaggerthrottled

  - name: a lasting gap in permissions alerts once for all replicas
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_degraded{namespace="ops", job="k8s-pvc-tagger", pod="a", capability="policies"}
        values: 1x30
      - series: k8s_pvc_tagger_degraded{namespace="ops", job="k8s-pvc-tagger", pod="b", capability="policies"}
        values: 1x30
      - series: k8s_pvc_tagger_degraded{namespace="ops", job="k8s-pvc-tagger", pod="a", capability="record"}
        values: 0x17 1x3 0x8
    alert_rule_test:
      - {alertname: PvcTaggerDegraded, eval_time: 14m}
      - alertname: PvcTaggerDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger, capability: policies}
            exp_annotations:
              summary: pvc-tagger lacks a permission and runs without policies.
              runbook: docs/reference/monitoring.md#pvctaggerdegraded

  - name: lost claims or volumes alert, a short loss or a lost source of tags does not
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_degraded{namespace="ops", job="k8s-pvc-tagger", pod="a", capability="claims"}
        values: 1x9 0x20
      - series: k8s_pvc_tagger_degraded{namespace="ops", job="k8s-pvc-tagger", pod="b", capability="claims"}
        values: 1x9 0x20
      - series: k8s_pvc_tagger_degraded{namespace="ops", job="k8s-pvc-tagger", pod="a", capability="volumes"}
        values: 0x4 1x2 0x6 1x15
      - series: k8s_pvc_tagger_degraded{namespace="ops", job="k8s-pvc-tagger", pod="a", capability="namespaces"}
        values: 1x30
    alert_rule_test:
      - {alertname: PvcTaggerWatchLost, eval_time: 4m}
      - alertname: PvcTaggerWatchLost
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger, capability: claims}
            exp_annotations:
              summary: pvc-tagger cannot watch claims, so changes to them go untagged.
              runbook: docs/reference/monitoring.md#pvctaggerwatchlost
      - {alertname: PvcTaggerWatchLost, eval_time: 12m}
      - alertname: PvcTaggerWatchLost
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger, capability: volumes}
            exp_annotations:
              summary: pvc-tagger cannot watch volumes, so changes to them go untagged.
              runbook: docs/reference/monitoring.md#pvctaggerwatchlost

  - name: a mass change is judged by the size of the fleet, and additions never count
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_resources{namespace="small", job="k8s-pvc-tagger", state="synced"}
        values: 12x60
      - series: k8s_pvc_tagger_tag_changes_total{namespace="small", job="k8s-pvc-tagger", change="changed"}
        values: 0x19 4x40
      - series: k8s_pvc_tagger_tag_changes_total{namespace="small", job="k8s-pvc-tagger", change="removed"}
        values: 0x19 4x40
      - series: k8s_pvc_tagger_tag_changes_total{namespace="small", job="k8s-pvc-tagger", change="restored"}
        values: 0x19 4x40
      - series: k8s_pvc_tagger_resources{namespace="small-edit", job="k8s-pvc-tagger", state="synced"}
        values: 12x60
      - series: k8s_pvc_tagger_tag_changes_total{namespace="small-edit", job="k8s-pvc-tagger", change="removed"}
        values: 0x19 8x40
      - series: k8s_pvc_tagger_tag_changes_total{namespace="small-edit", job="k8s-pvc-tagger", change="added"}
        values: 0x19 500x40
      - series: k8s_pvc_tagger_resources{namespace="medium", job="k8s-pvc-tagger", state="synced"}
        values: 1000x60
      - series: k8s_pvc_tagger_tag_changes_total{namespace="medium", job="k8s-pvc-tagger", change="changed"}
        values: 0x19 120x40
      - series: k8s_pvc_tagger_resources{namespace="medium-edit", job="k8s-pvc-tagger", state="synced"}
        values: 1000x21 0x38
      - series: k8s_pvc_tagger_tag_changes_total{namespace="medium-edit", job="k8s-pvc-tagger", change="changed"}
        values: 0x19 80x40
      - series: k8s_pvc_tagger_resources{namespace="large", job="k8s-pvc-tagger", state="synced"}
        values: 50000x60
      - series: k8s_pvc_tagger_tag_changes_total{namespace="large", job="k8s-pvc-tagger", change="removed"}
        values: 0x19 300x40
      - series: k8s_pvc_tagger_resources{namespace="large-churn", job="k8s-pvc-tagger", state="synced"}
        values: 50000x60
      - series: k8s_pvc_tagger_tag_changes_total{namespace="large-churn", job="k8s-pvc-tagger", change="changed"}
        values: 0+10x60
    alert_rule_test:
      - {alertname: PvcTaggerMassChange, eval_time: 19m}
      - alertname: PvcTaggerMassChange
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: small, job: k8s-pvc-tagger}
            exp_annotations:
              summary: pvc-tagger removed or changed about 12 tags in 15 minutes.
              runbook: docs/reference/monitoring.md#pvctaggermasschange
          - exp_labels: {severity: warning, namespace: medium, job: k8s-pvc-tagger}
            exp_annotations:
              summary: pvc-tagger removed or changed about 120 tags in 15 minutes.
              runbook: docs/reference/monitoring.md#pvctaggermasschange
          - exp_labels: {severity: warning, namespace: large, job: k8s-pvc-tagger}
            exp_annotations:
              summary: pvc-tagger removed or changed about 300 tags in 15 minutes.
              runbook: docs/reference/monitoring.md#pvctaggermasschange
      - {alertname: PvcTaggerMassChange, eval_time: 40m}

  - name: a change made before the first scrape alerts, the total of an old process does not
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_resources{namespace="restarted", job="k8s-pvc-tagger", state="synced"}
        values: _x20 48x40
      - series: k8s_pvc_tagger_tag_changes_total{namespace="restarted", job="k8s-pvc-tagger", change="changed"}
        values: _x20 48x40
      - series: process_start_time_seconds{namespace="restarted", job="k8s-pvc-tagger"}
        values: _x20 1170x40
      - series: k8s_pvc_tagger_resources{namespace="old", job="k8s-pvc-tagger", state="synced"}
        values: _x20 48x40
      - series: k8s_pvc_tagger_tag_changes_total{namespace="old", job="k8s-pvc-tagger", change="changed"}
        values: _x20 900x40
      - series: process_start_time_seconds{namespace="old", job="k8s-pvc-tagger"}
        values: _x20 0x40
    alert_rule_test:
      - alertname: PvcTaggerMassChange
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: restarted, job: k8s-pvc-tagger}
            exp_annotations:
              summary: pvc-tagger removed or changed about 48 tags in 15 minutes.
              runbook: docs/reference/monitoring.md#pvctaggermasschange
      - {alertname: PvcTaggerMassChange, eval_time: 36m}

  - name: a hold alerts unless it is soon taken back
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_held_changes{namespace="ops", job="k8s-pvc-tagger", pod="a"}
        values: 0x4 48x2 0x6 48x14 0x10
      - series: k8s_pvc_tagger_held_changes{namespace="ops", job="k8s-pvc-tagger", pod="standby"}
        values: 0x40
    alert_rule_test:
      - {alertname: PvcTaggerChangeHeld, eval_time: 7m}
      - alertname: PvcTaggerChangeHeld
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger}
            exp_annotations:
              summary: 48 tag changes are held until they are approved or taken back.
              runbook: docs/reference/monitoring.md#pvctaggerchangeheld
      - {alertname: PvcTaggerChangeHeld, eval_time: 31m}

  - name: a repaired tag that is enforced or protected alerts for a while
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_guarded_tags_repaired_total{namespace="ops", job="k8s-pvc-tagger", pod="a"}
        values: 0x9 1x30
    alert_rule_test:
      - {alertname: PvcTaggerTagRepaired, eval_time: 5m}
      - alertname: PvcTaggerTagRepaired
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger}
            exp_annotations:
              summary: Someone changed an enforced or protected tag in the cloud, and pvc-tagger put it back.
              runbook: docs/reference/monitoring.md#pvctaggertagrepaired
      - {alertname: PvcTaggerTagRepaired, eval_time: 30m}

  - name: a long pause alerts across a failover, a short one does not
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_paused{namespace="ops", job="k8s-pvc-tagger", pod="a"}
        values: 1x29 stale
      - series: k8s_pvc_tagger_paused{namespace="ops", job="k8s-pvc-tagger", pod="b"}
        values: 0x31 1x38 0x20
      - series: k8s_pvc_tagger_paused{namespace="short", job="k8s-pvc-tagger", pod="a"}
        values: 1x39 0x50
    alert_rule_test:
      - {alertname: PvcTaggerPaused, eval_time: 55m}
      - alertname: PvcTaggerPaused
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger}
            exp_annotations:
              summary: pvc-tagger has been paused for an hour, so nothing is being tagged.
              runbook: docs/reference/monitoring.md#pvctaggerpaused
      - {alertname: PvcTaggerPaused, eval_time: 80m}

  - name: a pause explains failures and a missing resync, but only while it lasts
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_paused{namespace="ops", job="k8s-pvc-tagger"}
        values: 1x79 0x50
      - series: k8s_pvc_tagger_leader{namespace="ops", job="k8s-pvc-tagger"}
        values: 1x130
      - series: k8s_pvc_tagger_resync_interval_seconds{namespace="ops", job="k8s-pvc-tagger"}
        values: 600x130
      - series: k8s_pvc_tagger_last_resync_timestamp_seconds{namespace="ops", job="k8s-pvc-tagger"}
        values: 0x130
      - series: k8s_pvc_tagger_resources{namespace="ops", job="k8s-pvc-tagger", service="ec2", state="failing"}
        values: 3x130
    alert_rule_test:
      - {alertname: PvcTaggerResourcesFailing, eval_time: 79m}
      - {alertname: PvcTaggerResyncStale, eval_time: 79m}
      - {alertname: PvcTaggerResyncStale, eval_time: 100m}
      - alertname: PvcTaggerResourcesFailing
        eval_time: 100m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger, service: ec2}
            exp_annotations:
              summary: Tagging keeps failing for 3 ec2 resources.
              runbook: docs/reference/monitoring.md#pvctaggerresourcesfailing
      - alertname: PvcTaggerResyncStale
        eval_time: 115m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: ops, job: k8s-pvc-tagger}
            exp_annotations:
              summary: No resync has finished for three intervals, so drift goes unrepaired.
              runbook: docs/reference/monitoring.md#pvctaggerresyncstale

  - name: an inventory that stops succeeding is stale after three hours
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_inventory_last_success_timestamp_seconds{job="inventory"}
        values: 0x240
    alert_rule_test:
      - {alertname: PvcTaggerInventoryStale, eval_time: 200m}
      - alertname: PvcTaggerInventoryStale
        eval_time: 215m
        exp_alerts:
          - exp_labels: {severity: warning, job: inventory}
            exp_annotations:
              summary: The figures on cost and backups are more than three hours old, or missing.
              runbook: docs/reference/monitoring.md#pvctaggerinventorystale

  - name: a required tag alerts once it has been missing for an hour
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_inventory_missing_required_volumes{job="inventory", namespace="shop", key="team"}
        values: 2x70
      - series: k8s_pvc_tagger_inventory_missing_required_volumes{job="inventory", namespace="search", key="team"}
        values: 1x30 stale
    alert_rule_test:
      - {alertname: PvcTaggerRequiredTagMissing, eval_time: 50m}
      - alertname: PvcTaggerRequiredTagMissing
        eval_time: 65m
        exp_alerts:
          - exp_labels: {severity: warning, job: inventory, namespace: shop, key: team}
            exp_annotations:
              summary: Volumes lack a tag that a TagPolicy requires.
              runbook: docs/reference/monitoring.md#pvctaggerrequiredtagmissing

  - name: a namespace that loses its backups alerts, and one that never had any does not
    interval: 1m
    input_series:
      - series: k8s_pvc_tagger_inventory_volumes{job="inventory", namespace="shop", state="in-use", backup="covered"}
        values: 3x10 stale
      - series: k8s_pvc_tagger_inventory_volumes{job="inventory", namespace="shop", state="in-use", backup="uncovered"}
        values: _x11 3x80
      - series: k8s_pvc_tagger_inventory_volumes{job="inventory", namespace="scratch", state="in-use", backup="uncovered"}
        values: 5x90
    alert_rule_test:
      - {alertname: PvcTaggerVolumeWithoutBackup, eval_time: 60m}
      - alertname: PvcTaggerVolumeWithoutBackup
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, job: inventory, namespace: shop}
            exp_annotations:
              summary: A namespace that has had backups this week has volumes that no backup plan selects.
              runbook: docs/reference/monitoring.md#pvctaggervolumewithoutbackup
