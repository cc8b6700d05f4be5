# A stream's alerts drop `instance`, so that they carry on when its partition moves to another worker.
groups:
  - name: priorflow
    rules:
      - alert: PriorflowPriorDrift
        # The second condition sees a rare class multiply, which hardly moves the distance.
        expr: >
          max without (instance) (avg_over_time(priorflow_prior_distance[5m])) > 0.2
          or max without (instance, class) (avg_over_time(priorflow_prior_low[5m]) / priorflow_training_prior) > 5
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The class mix of {{ $labels.stream }} has stayed far from the training mix.
          runbook: docs/monitoring.md#priorflowpriordrift

      - alert: PriorflowRetrain
        expr: max without (instance) (avg_over_time(priorflow_retrain[5m])) > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Labels show that the accuracy of {{ $labels.stream }} has fallen. Retrain its classifier.
          runbook: docs/monitoring.md#priorflowretrain

      - alert: PriorflowScoresChanged
        expr: max without (instance) (avg_over_time(priorflow_scores_changed[5m])) > 0.5
        for: 15m
        labels:
          severity: info
        annotations:
          summary: The scores of {{ $labels.stream }} have changed. Label some events, picked at random.
          runbook: docs/monitoring.md#priorflowscoreschanged

      - alert: PriorflowModelStale
        expr: max without (instance) (priorflow_model_age_seconds) > 3 * 86400
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The daily model of {{ $labels.stream }} is over three days old.
          runbook: docs/monitoring.md#priorflowmodelstale

      - alert: PriorflowLagging
        # Over 1,000 messages wait, and they are over a minute's work.
        expr: >
          sum without (partition) (priorflow_lag_messages) > 1000
          and sum without (partition) (priorflow_lag_messages)
          > 60 * (rate(priorflow_events_total[5m]) + rate(priorflow_examples_total[5m]))
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Worker {{ $labels.instance }} is over a minute behind.
          runbook: docs/monitoring.md#priorflowlagging

      - alert: PriorflowDeadLetters
        expr: sum without (instance) (increase(priorflow_dead_letters_total[10m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Messages are being refused for the reason {{ $labels.reason }}.
          runbook: docs/monitoring.md#priorflowdeadletters

      - alert: PriorflowWorkerDown
        # One series whether the worker is unreachable or unready, so that a crash loop does not restart the wait.
        expr: >
          (up{job="priorflow"} unless priorflow_ready == 1)
          or absent(up{job="priorflow"})
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A worker is unreachable, stuck or still recovering.
          runbook: docs/monitoring.md#priorflowworkerdown
