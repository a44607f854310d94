apiVersion: 1
providers:
  - {name: taplake, type: file, options: {path: /var/lib/grafana/dashboards}}
