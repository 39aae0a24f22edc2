# For a Prometheus on the scheduler's machine. Merge it into your own.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: billet
    static_configs:
      - targets: ["127.0.0.1:9786"]
