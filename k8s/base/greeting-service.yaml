apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeting-service
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: greeting-service }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: greeting-service }
    spec:
      serviceAccountName: greeting-service
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: greeting-service
          image: greeting-service:dev
          ports:
            - { name: http, containerPort: 8080 }
          env:
            - { name: HALFOPEN_NAME_URL, value: "http://name-service:8080" }
            # Both kinds of address, for a cluster that has only IPv6.
            - { name: HALFOPEN_LISTEN, value: "[::]:8080" }
            - { name: HALFOPEN_KUBERNETES, value: "true" }
            # Nodes go on sending connections for a moment after SIGTERM.
            - { name: HALFOPEN_DRAIN, value: 5s }
            # The worst that this many can do fits the memory limit below. Raise the two together.
            - { name: HALFOPEN_MAX_CONNECTIONS, value: "600" }
            - name: HALFOPEN_TOKEN
              valueFrom:
                secretKeyRef: { name: halfopen-token, key: token, optional: true }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: { path: /livez, port: http }
            timeoutSeconds: 3
          resources:
            requests: { cpu: 50m, memory: 32Mi }
            limits: { cpu: 500m, memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: greeting-service
spec:
  selector: { app.kubernetes.io/name: greeting-service }
  # Each replica has its own breaker, so a caller must keep reaching the same one.
  sessionAffinity: ClientIP
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: greeting-service
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: greeting-service }
---
# No data here, so that applying these files again leaves a live change in force.
apiVersion: v1
kind: ConfigMap
metadata:
  name: greeting-service-breaker
