#!/bin/sh
# Stands in for each tool that `make deploy` runs, under that tool's name, and notes what it is asked.
call="${0##*/} $*"
echo "$call" >>"$CALLS"
case $call in
  "tar "*) echo "COPYFILE_DISABLE=${COPYFILE_DISABLE:-}" >>"$CALLS" ;;
  "docker image inspect"*) echo "sha256:$IMAGE_ID" ;;
  "podman image inspect"*) echo "$IMAGE_ID" ;;
  "podman --version") echo "podman version 5.4.2" ;;
  *"get nodes -l minikube"*) [ "$CONTEXT" != minikube ] || echo node/minikube ;;
  *"get nodes"*) [ "$CONTEXT" != openshift ] && echo arm64 ;;
  *"get serviceaccount"* | *"get namespace"*) exit 1 ;;
  *"api-resources"*) [ "$CONTEXT" != openshift ] || echo projectrequests.project.openshift.io ;;
  *"create namespace"*) [ "$CONTEXT" != openshift ] ;;
  *"create -f -" | *"create secret"*) cat >>"$CALLS" ;;
  *"apply -k"*)
    cat "${call##* }/kustomization.yaml" >>"$CALLS"
    [ -z "${REAL_KUBECTL:-}" ] || "$REAL_KUBECTL" kustomize "${call##* }" >>"$CALLS"
    ;;
  *"rollout status deployment/${STUCK:-} "*) exit 1 ;;
esac
