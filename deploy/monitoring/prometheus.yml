# Scrapes each daemon at the address of its --http. List every member of a cluster.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: spate  # the alert SpateDown goes by this name
    static_configs:
      - targets: ["berlin.example.net:7480", "tokyo.example.net:7480"]
