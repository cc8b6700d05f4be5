# promtool test rules deploy/prometheus/alerts.test.yml
rule_files:
  - alerts.yml

tests:
  - name: drift fires on a lasting jump, across a move between workers, and not on a burst
    interval: 1m
    input_series:
      - {series: 'priorflow_prior_distance{stream="jump", instance="a"}', values: 0x9 0.4x10 stale}
      - {series: 'priorflow_prior_distance{stream="jump", instance="b"}', values: _x21 0.4x20}
      - {series: 'priorflow_prior_distance{stream="burst", instance="a"}', values: 0x19 0.6x5 0x20}
      - {series: 'priorflow_prior_distance{stream="steady", instance="a"}', values: 0.03x45}
    alert_rule_test:
      - {eval_time: 20m, alertname: PriorflowPriorDrift}
      - eval_time: 30m
        alertname: PriorflowPriorDrift
        exp_alerts:
          - exp_labels: {stream: jump, severity: info}
            exp_annotations:
              summary: The class mix of jump has stayed far from the training mix.
              runbook: docs/monitoring.md#priorflowpriordrift

  - name: drift fires when a rare class multiplies
    interval: 1m
    input_series:
      - {series: 'priorflow_prior_distance{stream="pay"}', values: 0.02x30}
      - {series: 'priorflow_prior_low{stream="pay", class="fraud"}', values: 0.015x30}
      - {series: 'priorflow_training_prior{stream="pay", class="fraud"}', values: 0.001x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: PriorflowPriorDrift
        exp_alerts:
          - exp_labels: {stream: pay, severity: info}
            exp_annotations:
              summary: The class mix of pay has stayed far from the training mix.
              runbook: docs/monitoring.md#priorflowpriordrift

  - name: fallen accuracy, changed scores and model age; lost trust alone is no reason to retrain
    interval: 1m
    input_series:
      - {series: 'priorflow_retrain{stream="bad"}', values: 1x15 0 1x15}
      - {series: 'priorflow_retrain{stream="good"}', values: 0x10 1x2 0x20}
      - {series: 'priorflow_trust{stream="good"}', values: 0.1x30}
      - {series: 'priorflow_scores_changed{stream="odd"}', values: 1x30}
      - {series: 'priorflow_scores_changed{stream="good"}', values: 0x10 1x2 0x20}
      - {series: 'priorflow_model_age_seconds{stream="bad"}', values: 300000x30}
      - {series: 'priorflow_model_age_seconds{stream="good"}', values: 90000x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: PriorflowRetrain
        exp_alerts:
          - exp_labels: {stream: bad, severity: warning}
            exp_annotations:
              summary: Labels show that the accuracy of bad has fallen. Retrain its classifier.
              runbook: docs/monitoring.md#priorflowretrain
      - eval_time: 25m
        alertname: PriorflowScoresChanged
        exp_alerts:
          - exp_labels: {stream: odd, severity: info}
            exp_annotations:
              summary: The scores of odd have changed. Label some events, picked at random.
              runbook: docs/monitoring.md#priorflowscoreschanged
      - eval_time: 25m
        alertname: PriorflowModelStale
        exp_alerts:
          - exp_labels: {stream: bad, severity: warning}
            exp_annotations:
              summary: The daily model of bad is over three days old.
              runbook: docs/monitoring.md#priorflowmodelstale

  - name: the same lag is a problem for a slow worker and not for a fast one
    interval: 1m
    input_series:
      - {series: 'priorflow_lag_messages{instance="slow", partition="0"}', values: 20000x30}
      - {series: 'priorflow_lag_messages{instance="fast", partition="1"}', values: 20000x30}
      - {series: 'priorflow_events_total{instance="slow"}', values: 0+600x30}
      - {series: 'priorflow_events_total{instance="fast"}', values: 0+3000000x30}
      - {series: 'priorflow_examples_total{instance="slow"}', values: 0x30}
      - {series: 'priorflow_examples_total{instance="fast"}', values: 0x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: PriorflowLagging
        exp_alerts:
          - exp_labels: {instance: slow, severity: warning}
            exp_annotations:
              summary: Worker slow is over a minute behind.
              runbook: docs/monitoring.md#priorflowlagging

  - name: one dead letter fires, and then clears
    interval: 1m
    input_series:
      - {series: 'priorflow_dead_letters_total{reason="json"}', values: 0x4 1x30}
      - {series: 'priorflow_dead_letters_total{reason="time"}', values: 0x35}
    alert_rule_test:
      - eval_time: 8m
        alertname: PriorflowDeadLetters
        exp_alerts:
          - exp_labels: {reason: json, severity: warning}
            exp_annotations:
              summary: Messages are being refused for the reason json.
              runbook: docs/monitoring.md#priorflowdeadletters
      - {eval_time: 25m, alertname: PriorflowDeadLetters}

  - name: a crash loop fires, and a restart does not
    interval: 1m
    input_series:
      - {series: 'up{job="priorflow", instance="looping"}', values: 0 1 0 1 0 1 0 1}
      - {series: 'priorflow_ready{job="priorflow", instance="looping"}', values: _ 0 stale 0 stale 0 stale 0}
      - {series: 'up{job="priorflow", instance="restarted"}', values: 1 1 1 0 1 1 1 1}
      - {series: 'priorflow_ready{job="priorflow", instance="restarted"}', values: 1 1 1 stale 0 1 1 1}
    alert_rule_test:
      - eval_time: 6m
        alertname: PriorflowWorkerDown
        exp_alerts:
          - exp_labels: {job: priorflow, instance: looping, severity: critical}
            exp_annotations: &down
              summary: A worker is unreachable, stuck or still recovering.
              runbook: docs/monitoring.md#priorflowworkerdown

  - name: no worker at all
    interval: 1m
    alert_rule_test:
      - eval_time: 6m
        alertname: PriorflowWorkerDown
        exp_alerts:
          - exp_labels: {job: priorflow, severity: critical}
            exp_annotations: *down
