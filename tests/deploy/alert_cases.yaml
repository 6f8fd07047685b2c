# For `promtool test rules`. Each value is one minute.
rule_files: [../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: A short handover is quiet, and a vanished worker is not
    interval: 1m
    input_series:
      - series: 'turnfold_partitions{job="turnfold",instance="w1"}'
        values: 6x5 0x2 6x10 stale
    alert_rule_test:
      - {eval_time: 9m, alertname: TurnfoldNotServing, exp_alerts: []}
      - {eval_time: 15m, alertname: TurnfoldNotServing, exp_alerts: []}
      - eval_time: 30m
        alertname: TurnfoldNotServing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No worker serves any partition.
              runbook_url: docs/operations.md#turnfoldnotserving

  - name: A restart is quiet, and a worker that stays away is not
    interval: 1m
    input_series:
      - series: 'up{job="turnfold",instance="w1"}'
        values: 1x5 0x2 1x5 0x20
    alert_rule_test:
      - {eval_time: 8m, alertname: TurnfoldWorkerDown, exp_alerts: []}
      - eval_time: 25m
        alertname: TurnfoldWorkerDown
        exp_alerts:
          - exp_labels: {job: turnfold, instance: w1, severity: warning}
            exp_annotations:
              summary: w1 does not answer.
              runbook_url: docs/operations.md#turnfoldworkerdown

  - name: An idle, a restoring and a busy worker are not stalled
    interval: 1m
    input_series:
      - series: 'turnfold_lag_seconds{job="turnfold",instance="w1",partition="0"}'
        values: 0x19 30x60
      - series: 'turnfold_events_total{job="turnfold",instance="w1",fate="admitted"}'
        values: 0x39 100+100x19 2000x20
      - series: 'turnfold_restore_remaining_entries{job="turnfold",instance="w1"}'
        values: 0x19 500x19 0x40
    alert_rule_test:
      - {eval_time: 19m, alertname: TurnfoldStalled, exp_alerts: []}
      - {eval_time: 39m, alertname: TurnfoldStalled, exp_alerts: []}
      - {eval_time: 59m, alertname: TurnfoldStalled, exp_alerts: []}
      - eval_time: 75m
        alertname: TurnfoldStalled
        exp_alerts:
          - exp_labels: {job: turnfold, instance: w1, severity: critical}
            exp_annotations:
              summary: w1 has events waiting and commits none.
              runbook_url: docs/operations.md#turnfoldstalled

  - name: A burst is quiet, and lasting lag is not
    interval: 1m
    input_series:
      - series: 'turnfold_lag_seconds{job="turnfold",instance="w1",partition="0"}'
        values: 0 120x5 0x5 120x20
    alert_rule_test:
      - {eval_time: 6m, alertname: TurnfoldLagging, exp_alerts: []}
      - eval_time: 30m
        alertname: TurnfoldLagging
        exp_alerts:
          - exp_labels: {job: turnfold, severity: warning}
            exp_annotations:
              summary: Outputs are 2m 0s behind.
              runbook_url: docs/operations.md#turnfoldlagging

  - name: Lag of four days nears the retention
    interval: 1m
    input_series:
      - series: 'turnfold_lag_seconds{job="turnfold",instance="w1",partition="0"}'
        values: 86400x19 345600x20
    alert_rule_test:
      - {eval_time: 19m, alertname: TurnfoldInputExpiring, exp_alerts: []}
      - eval_time: 35m
        alertname: TurnfoldInputExpiring
        exp_alerts:
          - exp_labels: {job: turnfold, severity: critical}
            exp_annotations:
              summary: Events may expire before they are read.
              runbook_url: docs/operations.md#turnfoldinputexpiring

  - name: A trickle of dead letters is quiet, and a flood is not
    interval: 1m
    input_series:
      - series: 'turnfold_events_total{job="turnfold",instance="w1",fate="admitted"}'
        values: 0+1000x50
      - series: 'turnfold_dead_letters_total{job="turnfold",instance="w1",reason="invalid"}'
        values: 0+1x20 270+250x29
    alert_rule_test:
      - {eval_time: 20m, alertname: TurnfoldDeadLetters, exp_alerts: []}
      - eval_time: 45m
        alertname: TurnfoldDeadLetters
        exp_alerts:
          - exp_labels: {job: turnfold, severity: warning}
            exp_annotations:
              summary: 25% of events go to the dead letters.
              runbook_url: docs/operations.md#turnfolddeadletters

  - name: One failed rule is enough
    interval: 1m
    input_series:
      - series: 'turnfold_dead_letters_total{job="turnfold",instance="w1",reason="invalid"}'
        values: 0+5x20
      - series: 'turnfold_dead_letters_total{job="turnfold",instance="w1",reason="rule_failed"}'
        values: 0x10 1x10
    alert_rule_test:
      - {eval_time: 10m, alertname: TurnfoldRuleFailed, exp_alerts: []}
      - eval_time: 12m
        alertname: TurnfoldRuleFailed
        exp_alerts:
          - exp_labels: {job: turnfold, severity: warning}
            exp_annotations:
              summary: A rule raised on a valid event, which is now a dead letter.
              runbook_url: docs/operations.md#turnfoldrulefailed

  - name: A rebalance's aborts are quiet, and a steady run is not
    interval: 1m
    input_series:
      - series: 'turnfold_aborts_total{job="turnfold",instance="w1"}'
        values: 0x5 8x14 8+3x30
    alert_rule_test:
      - {eval_time: 8m, alertname: TurnfoldAborting, exp_alerts: []}
      - {eval_time: 19m, alertname: TurnfoldAborting, exp_alerts: []}
      - eval_time: 45m
        alertname: TurnfoldAborting
        exp_alerts:
          - exp_labels: {job: turnfold, instance: w1, severity: warning}
            exp_annotations:
              summary: w1 keeps aborting transactions.
              runbook_url: docs/operations.md#turnfoldaborting

  - name: A long restore is quiet while it moves
    interval: 1m
    input_series:
      - series: 'turnfold_restore_remaining_entries{job="turnfold",instance="w1"}'
        values: 9000-100x20 7000x20
      - series: 'turnfold_restored_entries_total{job="turnfold",instance="w1"}'
        values: 0+100x20 2000x20
    alert_rule_test:
      - {eval_time: 20m, alertname: TurnfoldRestoreStuck, exp_alerts: []}
      - eval_time: 35m
        alertname: TurnfoldRestoreStuck
        exp_alerts:
          - exp_labels: {job: turnfold, instance: w1, severity: critical}
            exp_annotations:
              summary: w1 has stopped restoring its state.
              runbook_url: docs/operations.md#turnfoldrestorestuck

  - name: An upgrade has an hour
    interval: 1m
    input_series:
      - series: 'turnfold_standby{job="turnfold",instance="w1"}'
        values: 1x70
    alert_rule_test:
      - {eval_time: 50m, alertname: TurnfoldStandby, exp_alerts: []}
      - eval_time: 65m
        alertname: TurnfoldStandby
        exp_alerts:
          - exp_labels: {job: turnfold, instance: w1, severity: warning}
            exp_annotations:
              summary: w1 has other rules than the pipeline, and does no work.
              runbook_url: docs/operations.md#turnfoldstandby
