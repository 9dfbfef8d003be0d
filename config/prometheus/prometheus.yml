global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Compose's DNS gives one address for each replica, so `--scale` needs no change here.
scrape_configs:
  - job_name: pehra-score
    dns_sd_configs:
      - { names: [scorer], type: A, port: 9464, refresh_interval: 5s }
  - job_name: pehra-learn
    dns_sd_configs:
      - { names: [learner], type: A, port: 9465, refresh_interval: 5s }
  - job_name: pehra-serve
    dns_sd_configs:
      - { names: [api], type: A, port: 9467, refresh_interval: 5s }
