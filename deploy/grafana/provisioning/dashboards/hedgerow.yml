apiVersion: 1
providers:
  - name: Hedgerow
    type: file
    options: {path: /etc/grafana/dashboards}
