# Not part of the kustomization, since a cluster that pulls from a registry needs no builds.
apiVersion: image.openshift.io/v1
kind: ImageStream
metadata:
  name: name-service
  labels: { app.kubernetes.io/part-of: halfopen }
---
apiVersion: build.openshift.io/v1
kind: BuildConfig
metadata:
  name: name-service
  labels: { app.kubernetes.io/part-of: halfopen }
spec:
  source: { type: Binary, binary: {} }
  strategy:
    type: Docker
    dockerStrategy:
      buildArgs:
        - { name: SERVICE, value: name-service }
  output:
    to: { kind: ImageStreamTag, name: "name-service:dev" }
  resources:
    limits: { cpu: "2", memory: 4Gi }
---
apiVersion: image.openshift.io/v1
kind: ImageStream
metadata:
  name: greeting-service
  labels: { app.kubernetes.io/part-of: halfopen }
---
apiVersion: build.openshift.io/v1
kind: BuildConfig
metadata:
  name: greeting-service
  labels: { app.kubernetes.io/part-of: halfopen }
spec:
  source: { type: Binary, binary: {} }
  strategy:
    type: Docker
    dockerStrategy:
      buildArgs:
        - { name: SERVICE, value: greeting-service }
  output:
    to: { kind: ImageStreamTag, name: "greeting-service:dev" }
  resources:
    limits: { cpu: "2", memory: 4Gi }
