# Recording and alerting rules for Tailgate's /metrics. They follow the rules in Tailgate's own configuration, so a
# budget is written in one place. The scrape jobs' names must begin with "tailgate".
# Test them with: promtool test rules prometheus-rules-test.yml
groups:
  - name: tailgate
    rules:
      - record: route:tailgate_requests:rate5m
        expr: sum by (job, route) (rate(tailgate_requests_total[5m]))

      # As error_rate in a rule: errors and timeouts, among the requests that were not cancelled.
      - record: route:tailgate_failures:ratio_rate5m
        expr: |
          sum by (job, route) (rate(tailgate_requests_total{outcome=~"error|timeout"}[5m]))
          / sum by (job, route) (rate(tailgate_requests_total{outcome!="cancelled"}[5m]))

      # Over the ok requests only, and interpolated inside a bucket. Alert on misses instead.
      - record: route:tailgate_ttft_seconds:p95_5m
        expr: histogram_quantile(0.95, sum by (job, route, le) (rate(tailgate_ttft_seconds_bucket[5m])))
      - record: route:tailgate_e2e_seconds:p99_5m
        expr: histogram_quantile(0.99, sum by (job, route, le) (rate(tailgate_e2e_seconds_bucket[5m])))

      # A failed request is a sample and a miss.
      - record: route_rule:tailgate_misses:increase15m
        expr: sum by (job, route, rule) (increase(tailgate_rule_misses_total[15m]))
      - record: route_rule:tailgate_samples:increase15m
        expr: sum by (job, route, rule) (increase(tailgate_rule_samples_total[15m]))
      - record: route_rule:tailgate_allowed_misses:increase15m
        expr: route_rule:tailgate_samples:increase15m * max by (job, route, rule) (tailgate_rule_allowed_miss_ratio)

      # Over all replicas. It takes five misses, and three standard deviations more than the rule allows.
      - alert: TailgateBudgetBroken
        expr: |
          route_rule:tailgate_misses:increase15m{rule!~"(?i)cache_hit_rate.*"} >= 5
          and route_rule:tailgate_misses:increase15m > route_rule:tailgate_allowed_misses:increase15m + 3 * sqrt(
            route_rule:tailgate_allowed_misses:increase15m
            * (1 - max by (job, route, rule) (tailgate_rule_allowed_miss_ratio)))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'Route {{ $labels.route }} breaks {{ $labels.rule }}.'

      - alert: TailgateRequestsFailing
        expr: |
          route:tailgate_failures:ratio_rate5m > 0.05
          and sum by (job, route) (increase(tailgate_requests_total{outcome=~"error|timeout"}[5m])) >= 5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value | humanizePercentage }} of the requests on route {{ $labels.route }} fail.'

      # Tailgate's own alerts, with their severity. Remove this if Tailgate sends them to Alertmanager itself.
      - alert: TailgateAlertFiring
        expr: max by (job, route, upstream, rule, severity) (tailgate_alert_firing) == 1
        annotations:
          summary: 'Tailgate reports {{ $labels.rule }} on route {{ $labels.route }}.'

      - alert: TailgateUpstreamUnhealthy
        expr: min by (job, route, upstream) (tailgate_upstream_healthy) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Upstream {{ $labels.upstream }} is unhealthy on route {{ $labels.route }}.'

      - alert: TailgateDown
        expr: up{job=~"tailgate.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: '{{ $labels.instance }} cannot be scraped: it is down, or refuses the key.'

      # No Tailgate is scraped at all, or a job that was there in the last day has no target left.
      - alert: TailgateAbsent
        expr: |
          absent(up{job=~"tailgate.*"})
          or (group by (job) (last_over_time(up{job=~"tailgate.*"}[1d])) unless group by (job) (up))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'Prometheus has no target for {{ or $labels.job "Tailgate" }}.'

      - alert: TailgateMonitorStalled
        expr: |
          max by (job, instance, route) (time() - tailgate_last_probe_timestamp_seconds - 3 * tailgate_probe_interval_seconds) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The monitor of {{ $labels.route }} has stopped probing. It may have reached its daily cost cap.'

      - alert: TailgateTelemetryDropped
        expr: sum by (job, instance, signal) (increase(tailgate_telemetry_dropped_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} drops telemetry: {{ $labels.signal }}.'
