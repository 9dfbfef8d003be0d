# Each alert has an entry in docs/runbook.md, and cases in tests/operations/alerts_test.yml.
groups:
  - name: pehra-pipeline
    rules:
      - alert: PehraNoScorer
        expr: absent(pehra_ready{service="score"} == 1)
        for: 1m
        labels: { severity: page }
        annotations:
          summary: No scorer is ready, so payments get no score.
          runbook: docs/runbook.md#pehranoscorer

      - alert: PehraNoLearner
        expr: absent(pehra_ready{service="learn"} == 1)
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: No learner is ready, so the model stands still.
          runbook: docs/runbook.md#pehranolearner

      - alert: PehraNoInput
        expr: sum(rate(pehra_scores_total[5m])) == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Scorers run, but have scored nothing for ten minutes.
          runbook: docs/runbook.md#pehranoinput

      - alert: PehraSlow
        expr: >-
          sum(rate(pehra_latency_seconds_bucket{le="0.2"}[5m])) / sum(rate(pehra_latency_seconds_count[5m])) < 0.99
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Over 1% of scores take longer than 200 ms.
          runbook: docs/runbook.md#pehraslow

      - alert: PehraLag
        expr: sum by (stage) (max by (stage, partition) (pehra_lag_offsets)) > 10000
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: A stage is over 10,000 offsets behind its input.
          runbook: docs/runbook.md#pehralag

      - alert: PehraDiskFilling
        expr: pehra_disk_free_bytes < 2 * 2^30 or predict_linear(pehra_disk_free_bytes[3h], 12 * 3600) < 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: A learner's disk has under 2 GiB free, or will be full in 12 hours.
          runbook: docs/runbook.md#pehradiskfilling

      - alert: PehraDeadLetters
        expr: sum by (cause) (increase(pehra_dead_letters_total[15m])) > 0
        labels: { severity: ticket }
        annotations:
          summary: Some messages could not be used.
          runbook: docs/runbook.md#pehradeadletters

      # These two counters are born above zero, which increase() cannot see.
      - alert: PehraLostInput
        expr: >-
          sum by (topic) (pehra_lost_input_total unless pehra_lost_input_total == pehra_lost_input_total offset 1h) > 0
        labels: { severity: page }
        annotations:
          summary: Records left a topic before Pehra had read them.
          runbook: docs/runbook.md#pehralostinput

      - alert: PehraRefused
        expr: sum by (what) (pehra_refused_total unless pehra_refused_total == pehra_refused_total offset 1h) > 0
        labels: { severity: ticket }
        annotations:
          summary: A model, command or list could not be read, and the previous one is still in use.
          runbook: docs/runbook.md#pehrarefused

  - name: pehra-model
    rules:
      - alert: PehraStaleModel
        expr: max(pehra_model_age_seconds) > 3600 unless max(pehra_learning_paused) == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: A scorer's model is over an hour old.
          runbook: docs/runbook.md#pehrastalemodel

      - alert: PehraLearningPaused
        expr: max(pehra_learning_paused) == 1
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: Learning has been paused for an hour, and labels are being skipped.
          runbook: docs/runbook.md#pehralearningpaused

      - alert: PehraLabelsStopped
        expr: max(pehra_reports_stopped) == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: Fraud reports have stopped.
          runbook: docs/runbook.md#pehralabelsstopped

      - alert: PehraLabelsUnread
        expr: max(pehra_label_lag_seconds) > 3600
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: The labels have not been read up to the payments, so silence is not being learnt.
          runbook: docs/runbook.md#pehralabelsunread

      - alert: PehraSharedIds
        expr: sum(increase(pehra_labels_total{outcome="ambiguous"}[1h])) > 0
        labels: { severity: ticket }
        annotations:
          summary: Labels name ids that several payments share, so they are not being learnt.
          runbook: docs/runbook.md#pehrasharedids

      - alert: PehraSuspectLabels
        expr: max(pehra_suspect_labels) > 0
        labels: { severity: page }
        annotations:
          summary: The label feed looks broken, and its labels wait for your decision.
          runbook: docs/runbook.md#pehrasuspectlabels

      - alert: PehraDrift
        expr: max(pehra_drift_events) > min(min_over_time(pehra_drift_events[1h]))
        labels: { severity: ticket }
        annotations:
          summary: The share of fraud that gets no alert has risen.
          runbook: docs/runbook.md#pehradrift

      # Over a whole day with a warm model, because fraud keeps hours.
      - alert: PehraOffBudget
        expr: >-
          abs(log2(sum(increase(pehra_alerts_total{decider="score"}[1d])) / avg(pehra_alerts_per_day))) > 1
          and min(pehra_model_warm offset 1d) == 1
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: The last day's alerts were over twice the budget, or under half.
          runbook: docs/runbook.md#pehraoffbudget
