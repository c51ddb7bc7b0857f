rule_files: [alerts.yml]
evaluation_interval: 10s

tests:
  - name: a lasting outage alerts and a short one does not
    interval: 10s
    input_series:
      - { series: 'circuit_breaker_state{instance="long", state="closed"}', values: 1 0x12 1 }
      - { series: 'circuit_breaker_state{instance="short", state="closed"}', values: 1 0x2 1x10 }
    alert_rule_test:
      - { alertname: BreakerNotClosed, eval_time: 1m }
      - alertname: BreakerNotClosed
        eval_time: 90s
        exp_alerts:
          - exp_labels: { instance: long, state: closed, severity: warning }
            exp_annotations: { summary: The breaker on long has not been closed for a minute }
      - { alertname: BreakerNotClosed, eval_time: 140s }

  - name: openings count as flapping and probes do not
    interval: 10s
    input_series:
      - { series: 'circuit_breaker_transitions_total{instance="a", from="closed", to="open"}', values: 0+1x30 }
      - { series: 'circuit_breaker_transitions_total{instance="b", from="half-open", to="open"}', values: 0+14x30 }
    alert_rule_test:
      - alertname: BreakerFlapping
        eval_time: 5m
        exp_alerts:
          - exp_labels: { instance: a, from: closed, to: open, severity: warning }
            exp_annotations: { summary: The breaker on a has opened more than 10 times in 5 minutes }

  - name: refusals are fallbacks and callers who left are not
    interval: 10s
    input_series:
      - { series: 'circuit_breaker_calls_total{outcome="success"}', values: 0+30x60 }
      - { series: 'circuit_breaker_calls_total{outcome="ignored"}', values: 0+30x60 }
      - { series: 'circuit_breaker_calls_total{outcome="refused_limit"}', values: 0x29 0+10x30 }
    alert_rule_test:
      - { alertname: ManyFallbacks, eval_time: 5m }
      - alertname: ManyFallbacks
        eval_time: 10m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: 25% of greetings get the fallback }

  - name: a service is down only when no replica answers
    interval: 10s
    input_series:
      - { series: 'up{job="greeting-service", instance="a"}', values: 1x20 }
      - { series: 'up{job="greeting-service", instance="b"}', values: 0x20 }
      - { series: 'up{job="name-service", instance="c"}', values: 1 1 stale }
    alert_rule_test:
      - alertname: ServiceDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: { job: name-service, severity: critical }
            exp_annotations: { summary: No replica of name-service answers }
