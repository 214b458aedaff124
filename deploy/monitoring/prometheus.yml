# For compose.yaml.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: snowgate
    static_configs:
      - targets: ["snowgate:9464"]
