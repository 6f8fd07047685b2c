# The rules expect workers to be scraped as the job "turnfold".
groups:
  - name: turnfold
    rules:
      - alert: TurnfoldNotServing
        expr: absent(sum(turnfold_partitions{job="turnfold"}) > 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No worker serves any partition.
          runbook_url: docs/operations.md#turnfoldnotserving

      - alert: TurnfoldWorkerDown
        expr: up{job="turnfold"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook_url: docs/operations.md#turnfoldworkerdown

      - alert: TurnfoldStalled
        expr: >-
          max by (job, instance) (turnfold_lag_seconds) > 0
          and sum by (job, instance) (rate(turnfold_events_total[2m])) == 0
          and sum by (job, instance) (turnfold_restore_remaining_entries) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has events waiting and commits none."
          runbook_url: docs/operations.md#turnfoldstalled

      - alert: TurnfoldLagging
        expr: max by (job) (turnfold_lag_seconds) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Outputs are {{ $value | humanizeDuration }} behind.
          runbook_url: docs/operations.md#turnfoldlagging

      - alert: TurnfoldInputExpiring
        # Half the retention of `events`.
        expr: max by (job) (turnfold_lag_seconds) > 302400
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Events may expire before they are read.
          runbook_url: docs/operations.md#turnfoldinputexpiring

      - alert: TurnfoldDeadLetters
        expr: >-
          sum by (job) (rate(turnfold_dead_letters_total[5m]))
          / sum by (job) (rate(turnfold_events_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of events go to the dead letters."
          runbook_url: docs/operations.md#turnfolddeadletters

      - alert: TurnfoldRuleFailed
        expr: sum by (job) (increase(turnfold_dead_letters_total{reason="rule_failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A rule raised on a valid event, which is now a dead letter.
          runbook_url: docs/operations.md#turnfoldrulefailed

      - alert: TurnfoldAborting
        # A rebalance aborts a transaction or two; a steady run of them is trouble.
        expr: increase(turnfold_aborts_total[5m]) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps aborting transactions."
          runbook_url: docs/operations.md#turnfoldaborting

      - alert: TurnfoldRestoreStuck
        expr: turnfold_restore_remaining_entries > 0 and rate(turnfold_restored_entries_total[2m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has stopped restoring its state."
          runbook_url: docs/operations.md#turnfoldrestorestuck

      - alert: TurnfoldStandby
        expr: turnfold_standby == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has other rules than the pipeline, and does no work."
          runbook_url: docs/operations.md#turnfoldstandby
