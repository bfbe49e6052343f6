# Scrapes a gateway on this machine. Start it with: prometheus --config.file=deploy/prometheus.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [prometheus-rules.yml]
scrape_configs:
  - job_name: tailgate
    static_configs:
      - targets: ["127.0.0.1:8080"]
    # Where Tailgate has a read-only key, name a file that holds it:
    # authorization: {credentials_file: /etc/prometheus/tailgate-key}
  # - job_name: tailgate-monitor
  #   static_configs:
  #     - targets: ["127.0.0.1:9464"]
