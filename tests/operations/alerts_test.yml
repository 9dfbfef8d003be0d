# For `promtool test rules`. A case with no `exp_alerts` says that the alert is quiet then.
rule_files: [../../config/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: One ready scorer is enough; one that is restoring is not
    interval: 1m
    input_series:
      - { series: 'pehra_ready{service="score",instance="a"}', values: 1x5 stale }
      - { series: 'pehra_ready{service="score",instance="b"}', values: 1x10 0x10 }
    alert_rule_test:
      - { alertname: PehraNoScorer, eval_time: 9m }
      - alertname: PehraNoScorer
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: No scorer is ready, so payments get no score.
              runbook: docs/runbook.md#pehranoscorer

  - name: A learner may be away for a few minutes
    interval: 1m
    input_series:
      - { series: 'pehra_ready{service="learn"}', values: 1x5 0x5 1x5 stale }
    alert_rule_test:
      - { alertname: PehraNoLearner, eval_time: 10m }
      - alertname: PehraNoLearner
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: No learner is ready, so the model stands still.
              runbook: docs/runbook.md#pehranolearner

  - name: An idle replica is no outage
    interval: 1m
    input_series:
      - { series: 'pehra_scores_total{action="allow",instance="a"}', values: 0+100x20 2000x20 }
      - { series: 'pehra_scores_total{action="allow",instance="b"}', values: 0x41 }
    alert_rule_test:
      - { alertname: PehraNoInput, eval_time: 19m }
      - alertname: PehraNoInput
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: Scorers run, but have scored nothing for ten minutes.
              runbook: docs/runbook.md#pehranoinput

  - name: 0.5% are slow, and then 5%
    interval: 1m
    input_series:
      - { series: 'pehra_latency_seconds_bucket{le="0.2"}', values: 0+995x20 20850+950x20 }
      - { series: 'pehra_latency_seconds_count', values: 0+1000x41 }
    alert_rule_test:
      - { alertname: PehraSlow, eval_time: 19m }
      - alertname: PehraSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: Over 1% of scores take longer than 200 ms.
              runbook: docs/runbook.md#pehraslow

  - name: A partition that two processes show counts once
    interval: 1m
    input_series:
      - { series: 'pehra_lag_offsets{stage="route",partition="0",instance="a"}', values: 6000x20 20000x20 }
      - { series: 'pehra_lag_offsets{stage="route",partition="0",instance="b"}', values: 6000x20 stale }
    alert_rule_test:
      - { alertname: PehraLag, eval_time: 19m }
      - alertname: PehraLag
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: ticket, stage: route }
            exp_annotations:
              summary: A stage is over 10,000 offsets behind its input.
              runbook: docs/runbook.md#pehralag

  - name: A steady disk, and then one that is nearly full
    interval: 5m
    input_series:
      - { series: 'pehra_disk_free_bytes{instance="a"}', values: 5e10x48 1e9x48 }
    alert_rule_test:
      - { alertname: PehraDiskFilling, eval_time: 3h }
      - alertname: PehraDiskFilling
        eval_time: 7h30m
        exp_alerts: &PehraDiskFilling
          - exp_labels: { severity: ticket, instance: a }
            exp_annotations:
              summary: A learner's disk has under 2 GiB free, or will be full in 12 hours.
              runbook: docs/runbook.md#pehradiskfilling

  - name: A large disk that fills fast
    interval: 5m
    input_series:
      - { series: 'pehra_disk_free_bytes{instance="a"}', values: 100000000000-1000000000x24 }
    alert_rule_test:
      - { alertname: PehraDiskFilling, eval_time: 1h, exp_alerts: *PehraDiskFilling }

  - name: Old dead letters are no news
    interval: 1m
    input_series:
      - { series: 'pehra_dead_letters_total{cause="not_json"}', values: 7x20 8x30 }
    alert_rule_test:
      - { alertname: PehraDeadLetters, eval_time: 19m }
      - { alertname: PehraDeadLetters, eval_time: 45m }
      - alertname: PehraDeadLetters
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: ticket, cause: not_json }
            exp_annotations:
              summary: Some messages could not be used.
              runbook: docs/runbook.md#pehradeadletters

  - name: A loss is seen in the counter's first sample
    interval: 1m
    input_series:
      - { series: 'pehra_lost_input_total{topic="labels"}', values: _x10 1x90 }
      - { series: 'pehra_lost_input_total{topic="scores"}', values: 0x100 }
      - { series: 'pehra_refused_total{what="model"}', values: 0x100 }
    alert_rule_test:
      - { alertname: PehraLostInput, eval_time: 5m }
      - { alertname: PehraLostInput, eval_time: 90m }
      - { alertname: PehraRefused, eval_time: 5m }
      - alertname: PehraLostInput
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: page, topic: labels }
            exp_annotations:
              summary: Records left a topic before Pehra had read them.
              runbook: docs/runbook.md#pehralostinput

  - name: So is a refusal, and each later one
    interval: 1m
    input_series:
      - { series: 'pehra_refused_total{what="model"}', values: 1x90 2x10 }
    alert_rule_test:
      - { alertname: PehraRefused, eval_time: 80m }
      - alertname: PehraRefused
        eval_time: 1m
        exp_alerts: &PehraRefused
          - exp_labels: { severity: ticket, what: model }
            exp_annotations:
              summary: A model, command or list could not be read, and the previous one is still in use.
              runbook: docs/runbook.md#pehrarefused
      - { alertname: PehraRefused, eval_time: 95m, exp_alerts: *PehraRefused }

  - name: An old model is expected only during a pause
    interval: 1m
    input_series:
      - { series: 'pehra_model_age_seconds', values: 0+60x120 }
      - { series: 'pehra_learning_paused', values: 0x30 1x60 0x30 }
    alert_rule_test:
      - { alertname: PehraStaleModel, eval_time: 20m }
      - { alertname: PehraStaleModel, eval_time: 80m }
      - alertname: PehraStaleModel
        eval_time: 110m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: A scorer's model is over an hour old.
              runbook: docs/runbook.md#pehrastalemodel

  - name: A pause that was forgotten
    interval: 1m
    input_series:
      - { series: 'pehra_learning_paused', values: 1x90 }
    alert_rule_test:
      - { alertname: PehraLearningPaused, eval_time: 30m }
      - alertname: PehraLearningPaused
        eval_time: 70m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: Learning has been paused for an hour, and labels are being skipped.
              runbook: docs/runbook.md#pehralearningpaused

  - name: Reports stop
    interval: 1m
    input_series:
      - { series: 'pehra_reports_stopped{partition="0"}', values: 0x10 1x20 }
    alert_rule_test:
      - { alertname: PehraLabelsStopped, eval_time: 9m }
      - alertname: PehraLabelsStopped
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: Fraud reports have stopped.
              runbook: docs/runbook.md#pehralabelsstopped

  - name: Labels are held, and then released
    interval: 1m
    input_series:
      - { series: 'pehra_suspect_labels{partition="0"}', values: 0x10 48x10 0x10 }
    alert_rule_test:
      - { alertname: PehraSuspectLabels, eval_time: 9m }
      - { alertname: PehraSuspectLabels, eval_time: 25m }
      - alertname: PehraSuspectLabels
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations:
              summary: The label feed looks broken, and its labels wait for your decision.
              runbook: docs/runbook.md#pehrasuspectlabels

  - name: A trainer that moves brings its count along, which is no drift
    interval: 1m
    input_series:
      - { series: 'pehra_drift_events{instance="a"}', values: 3x10 stale }
      - { series: 'pehra_drift_events{instance="b"}', values: _x12 3x10 4x90 }
    alert_rule_test:
      - { alertname: PehraDrift, eval_time: 20m }
      - { alertname: PehraDrift, eval_time: 100m }
      - alertname: PehraDrift
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: The share of fraud that gets no alert has risen.
              runbook: docs/runbook.md#pehradrift

  - name: On budget for a day, and then far over it
    interval: 5m
    input_series:
      - { series: 'pehra_alerts_total{decider="rule"}', values: 0+50x360 }
      - { series: 'pehra_alerts_total{decider="score"}', values: 0+5x312 1660+100x40 }
      - { series: 'pehra_alerts_per_day', values: 1440x360 }
      - { series: 'pehra_model_warm', values: 1x360 }
    alert_rule_test:
      - { alertname: PehraOffBudget, eval_time: 26h }
      - alertname: PehraOffBudget
        eval_time: 29h
        exp_alerts: &PehraOffBudget
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: The last day's alerts were over twice the budget, or under half.
              runbook: docs/runbook.md#pehraoffbudget

  - name: No alerts at all, which is right only while the model warms up
    interval: 5m
    input_series:
      - { series: 'pehra_alerts_total{decider="score"}', values: 0x360 }
      - { series: 'pehra_alerts_per_day', values: 1440x360 }
      - { series: 'pehra_model_warm', values: 0x24 1x340 }
    alert_rule_test:
      - { alertname: PehraOffBudget, eval_time: 26h }
      - { alertname: PehraOffBudget, eval_time: 28h, exp_alerts: *PehraOffBudget }

  - interval: 1m
    input_series:
      - { series: 'pehra_label_lag_seconds{partition="0"}', values: 1x10 7200x30 }
    alert_rule_test:
      - { alertname: PehraLabelsUnread, eval_time: 20m }
      - alertname: PehraLabelsUnread
        eval_time: 30m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: The labels have not been read up to the payments, so silence is not being learnt.
              runbook: docs/runbook.md#pehralabelsunread

  - interval: 1m
    input_series:
      - { series: 'pehra_labels_total{outcome="joined"}', values: 0+5x40 }
      - { series: 'pehra_labels_total{outcome="ambiguous"}', values: 0x20 1x20 }
    alert_rule_test:
      - { alertname: PehraSharedIds, eval_time: 15m }
      - alertname: PehraSharedIds
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations:
              summary: Labels name ids that several payments share, so they are not being learnt.
              runbook: docs/runbook.md#pehrasharedids
