# Prometheus's settings under Compose. It finds each worker by the service's DNS records.
global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [hedgerow.rules.yml]
scrape_configs:
  - job_name: hedgerow
    dns_sd_configs:
      - {names: [worker], type: A, port: 9464, refresh_interval: 5s}
