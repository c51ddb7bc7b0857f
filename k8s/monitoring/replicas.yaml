# Names that resolve to every pod, which is how Prometheus finds them without any Role.
apiVersion: v1
kind: Service
metadata:
  name: name-service-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: name-service }
---
apiVersion: v1
kind: Service
metadata:
  name: greeting-service-replicas
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: greeting-service }
