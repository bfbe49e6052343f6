rule_files: [prometheus-rules.yml]
evaluation_interval: 1m
tests:
  - name: failures alone break a latency rule, while noise and a lone slow request do not
    interval: 1m
    input_series:
      # Nothing succeeds on this route.
      - {series: 'tailgate_rule_samples_total{job="tailgate",route="dead",instance="a",rule="ttft.p95<=1s"}', values: 0+20x20}
      - {series: 'tailgate_rule_misses_total{job="tailgate",route="dead",instance="a",rule="ttft.p95<=1s"}', values: 0+20x20}
      - {series: 'tailgate_rule_allowed_miss_ratio{job="tailgate",route="dead",rule="ttft.p95<=1s"}', values: 0.05x20}
      # 6% of 1,500 is within chance of 5%.
      - {series: 'tailgate_rule_samples_total{job="tailgate",route="noisy",instance="a",rule="ttft.p95<=1s"}', values: 0+100x20}
      - {series: 'tailgate_rule_misses_total{job="tailgate",route="noisy",instance="a",rule="ttft.p95<=1s"}', values: 0+6x20}
      - {series: 'tailgate_rule_allowed_miss_ratio{job="tailgate",route="noisy",rule="ttft.p95<=1s"}', values: 0.05x20}
      # 8% is not, and it is spread over two replicas.
      - {series: 'tailgate_rule_samples_total{job="tailgate",route="slow",instance="a",rule="ttft.p95<=1s"}', values: 0+50x20}
      - {series: 'tailgate_rule_samples_total{job="tailgate",route="slow",instance="b",rule="ttft.p95<=1s"}', values: 0+50x20}
      - {series: 'tailgate_rule_misses_total{job="tailgate",route="slow",instance="a",rule="ttft.p95<=1s"}', values: 0+3x20}
      - {series: 'tailgate_rule_misses_total{job="tailgate",route="slow",instance="b",rule="ttft.p95<=1s"}', values: 0+5x20}
      - {series: 'tailgate_rule_allowed_miss_ratio{job="tailgate",route="slow",rule="ttft.p95<=1s"}', values: 0.05x20}
      - {series: 'tailgate_rule_samples_total{job="tailgate",route="quiet",instance="a",rule="ttft.p95<=1s"}', values: 0x9 1x10}
      - {series: 'tailgate_rule_misses_total{job="tailgate",route="quiet",instance="a",rule="ttft.p95<=1s"}', values: 0x9 1x10}
      - {series: 'tailgate_rule_allowed_miss_ratio{job="tailgate",route="quiet",rule="ttft.p95<=1s"}', values: 0.05x20}
      # A cold cache pages nobody.
      - {series: 'tailgate_rule_samples_total{job="tailgate",route="cold",instance="a",rule="cache_hit_rate>=75%"}', values: 0+20x20}
      - {series: 'tailgate_rule_misses_total{job="tailgate",route="cold",instance="a",rule="cache_hit_rate>=75%"}', values: 0+20x20}
      - {series: 'tailgate_rule_allowed_miss_ratio{job="tailgate",route="cold",rule="cache_hit_rate>=75%"}', values: 0.25x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: TailgateBudgetBroken
        exp_alerts:
          - exp_labels: {job: tailgate, route: dead, rule: "ttft.p95<=1s", severity: critical}
            exp_annotations: {summary: "Route dead breaks ttft.p95<=1s."}
          - exp_labels: {job: tailgate, route: slow, rule: "ttft.p95<=1s", severity: critical}
            exp_annotations: {summary: "Route slow breaks ttft.p95<=1s."}

  - name: errors and timeouts are failures, and cancelled requests count neither way
    interval: 1m
    input_series:
      - {series: 'tailgate_requests_total{job="tailgate",route="chat",upstream="a",outcome="ok"}', values: 0+90x30}
      - {series: 'tailgate_requests_total{job="tailgate",route="chat",upstream="a",outcome="cancelled"}', values: 0+500x30}
      - {series: 'tailgate_requests_total{job="tailgate",route="chat",upstream="a",outcome="timeout"}', values: 0+6x10 60x20}
      - {series: 'tailgate_requests_total{job="tailgate",route="chat",outcome="error"}', values: 0+4x10 40x20}
    alert_rule_test:
      - eval_time: 10m
        alertname: TailgateRequestsFailing
        exp_alerts:
          - exp_labels: {job: tailgate, route: chat, severity: critical}
            exp_annotations: {summary: "10% of the requests on route chat fail."}
      - {eval_time: 20m, alertname: TailgateRequestsFailing}

  - name: a monitor that stops probing, or never starts, is reported
    interval: 1m
    input_series:
      - {series: 'tailgate_last_probe_timestamp_seconds{job="tailgate",instance="m",route="stops"}', values: 0+60x10 600x20}
      - {series: 'tailgate_last_probe_timestamp_seconds{job="tailgate",instance="m",route="never"}', values: 0x30}
      - {series: 'tailgate_last_probe_timestamp_seconds{job="tailgate",instance="m",route="hourly"}', values: 0x30}
      - {series: 'tailgate_probe_interval_seconds{job="tailgate",instance="m",route="stops"}', values: 30x30}
      - {series: 'tailgate_probe_interval_seconds{job="tailgate",instance="m",route="never"}', values: 30x30}
      - {series: 'tailgate_probe_interval_seconds{job="tailgate",instance="m",route="hourly"}', values: 3600x30}
    alert_rule_test:
      - eval_time: 10m
        alertname: TailgateMonitorStalled
        exp_alerts:
          - &never
            exp_labels: {job: tailgate, instance: m, route: never, severity: critical}
            exp_annotations: {summary: "The monitor of never has stopped probing. It may have reached its daily cost cap."}
      - eval_time: 18m
        alertname: TailgateMonitorStalled
        exp_alerts:
          - *never
          - exp_labels: {job: tailgate, instance: m, route: stops, severity: critical}
            exp_annotations: {summary: "The monitor of stops has stopped probing. It may have reached its daily cost cap."}

  - name: a monitor that is down, and then gone, is reported while a gateway runs on
    interval: 1m
    input_series:
      - {series: 'up{job="tailgate",instance="g"}', values: 1x30}
      - {series: 'up{job="tailgate-monitor",instance="m"}', values: 1x5 0x5 stale}
      - {series: 'up{job="other",instance="o"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 5m, alertname: TailgateDown}
      - eval_time: 10m
        alertname: TailgateDown
        exp_alerts:
          - exp_labels: {job: tailgate-monitor, instance: m, severity: critical}
            exp_annotations: {summary: "m cannot be scraped: it is down, or refuses the key."}
      - {eval_time: 10m, alertname: TailgateAbsent}
      - eval_time: 20m
        alertname: TailgateAbsent
        exp_alerts:
          - exp_labels: {job: tailgate-monitor, severity: critical}
            exp_annotations: {summary: "Prometheus has no target for tailgate-monitor."}

  - name: no Tailgate at all
    interval: 1m
    alert_rule_test:
      - eval_time: 6m
        alertname: TailgateAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Prometheus has no target for Tailgate."}

  - name: what Tailgate says of itself is passed on
    interval: 1m
    input_series:
      - {series: 'tailgate_alert_firing{job="tailgate",route="chat",rule="tps.p50>=20",severity="warning"}', values: 0x4 1x10}
      - {series: 'tailgate_upstream_healthy{job="tailgate",route="chat",upstream="a"}', values: 1x4 0x10}
      - {series: 'tailgate_telemetry_dropped_total{job="tailgate",instance="g",signal="spans"}', values: 0x4 7x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: TailgateAlertFiring}
      - {eval_time: 4m, alertname: TailgateTelemetryDropped}
      - {eval_time: 8m, alertname: TailgateUpstreamUnhealthy}
      - eval_time: 11m
        alertname: TailgateAlertFiring
        exp_alerts:
          - exp_labels: {job: tailgate, route: chat, rule: "tps.p50>=20", severity: warning}
            exp_annotations: {summary: "Tailgate reports tps.p50>=20 on route chat."}
      - eval_time: 11m
        alertname: TailgateUpstreamUnhealthy
        exp_alerts:
          - exp_labels: {job: tailgate, route: chat, upstream: a, severity: warning}
            exp_annotations: {summary: "Upstream a is unhealthy on route chat."}
      - eval_time: 11m
        alertname: TailgateTelemetryDropped
        exp_alerts:
          - exp_labels: {job: tailgate, instance: g, signal: spans, severity: warning}
            exp_annotations: {summary: "g drops telemetry: spans."}
