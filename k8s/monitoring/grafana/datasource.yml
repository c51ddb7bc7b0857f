apiVersion: 1
datasources:
  - name: Prometheus
    uid: halfopen
    type: prometheus
    access: proxy
    url: http://halfopen-prometheus:9090
    isDefault: true
    jsonData: { timeInterval: 2s }
