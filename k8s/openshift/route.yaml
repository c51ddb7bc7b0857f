apiVersion: route.openshift.io/v1
kind: Route
metadata:
  name: greeting-service
  annotations:
    # The router goes straight to pods, past the Service's affinity, and curl keeps no cookie.
    haproxy.router.openshift.io/balance: source
    # For the websocket; its heartbeats come every 10 s.
    haproxy.router.openshift.io/timeout-tunnel: 1m
spec:
  to: { kind: Service, name: greeting-service }
  port: { targetPort: http }
  tls:
    termination: edge
    insecureEdgeTerminationPolicy: Redirect
