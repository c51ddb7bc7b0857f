apiVersion: 1
providers:
  - name: halfopen
    type: file
    options: { path: /etc/grafana/dashboards }
