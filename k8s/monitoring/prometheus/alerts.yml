groups:
  - name: halfopen
    rules:
      # Open and half-open alternate through an outage, so neither alone would last.
      - alert: BreakerNotClosed
        expr: circuit_breaker_state{state="closed"} == 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The breaker on {{ $labels.instance }} has not been closed for a minute"

      - alert: BreakerFlapping
        expr: increase(circuit_breaker_transitions_total{from="closed", to="open"}[5m]) > 10
        labels: { severity: warning }
        annotations:
          summary: "The breaker on {{ $labels.instance }} has opened more than 10 times in 5 minutes"

      - alert: ManyFallbacks
        expr: >
          sum(rate(circuit_breaker_calls_total{outcome!~"success|ignored"}[1m]))
          / sum(rate(circuit_breaker_calls_total{outcome!="ignored"}[1m])) > 0.1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value | humanizePercentage }} of greetings get the fallback"

      # A replica that is gone leaves DNS, and so has no `up` at all.
      - alert: ServiceDown
        expr: >
          label_replace(absent(up{job="greeting-service"} == 1), "job", "greeting-service", "", "")
          or label_replace(absent(up{job="name-service"} == 1), "job", "name-service", "", "")
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No replica of {{ $labels.job }} answers"
