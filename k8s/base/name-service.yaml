apiVersion: apps/v1
kind: Deployment
metadata:
  name: name-service
spec:
  replicas: 2
  selector:
    matchLabels: { app.kubernetes.io/name: name-service }
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: name-service }
    spec:
      serviceAccountName: name-service
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: name-service
          image: name-service:dev
          ports:
            - { name: http, containerPort: 8080 }
          env:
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
            requests: { cpu: 25m, memory: 16Mi }
            limits: { cpu: 500m, memory: 128Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
---
apiVersion: v1
kind: Service
metadata:
  name: name-service
spec:
  selector: { app.kubernetes.io/name: name-service }
  ports:
    - { name: http, port: 8080, targetPort: http }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: name-service
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: name-service }
---
# No data here, so that applying these files again leaves the switch where it is.
apiVersion: v1
kind: ConfigMap
metadata:
  name: name-service-switch
