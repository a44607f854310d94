# For docker-compose.yml, where a service's name resolves to each of its replicas.
global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: taplake
    dns_sd_configs:
      - names: [api, plan, check, merge, derive, publish, rebuild, sync]
        type: A
        port: 9090
