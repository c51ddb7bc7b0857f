apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - name-service.yaml
  - greeting-service.yaml
  - access.yaml
labels:
  - pairs:
      app.kubernetes.io/part-of: halfopen
