#!/usr/bin/env bash
# Behind `make deploy` and `make undeploy`; docs/deploy.md lists the variables.
set -euo pipefail
cd "$(dirname "$0")/.."

services=(name-service greeting-service)

die() { echo "error: $*" >&2; exit 1; }
kube() { kubectl --context "$context" --namespace "$namespace" "$@"; }
openshift() { oc --context "$context" --namespace "$namespace" "$@"; }

choose_target() {
  command -v kubectl >/dev/null || die "kubectl is not installed"
  context=${CONTEXT:-$(kubectl config current-context 2>/dev/null)} || die "kubectl has no current context; set CONTEXT"
  kubectl config get-contexts "$context" >/dev/null
  namespace=${NAMESPACE:-$(kubectl config view --minify --context "$context" -o 'jsonpath={..namespace}')}
  namespace=${namespace:-default}
  echo "Using context $context, namespace $namespace"
}

build_here() {
  make images
  for service in "${services[@]}"; do
    local id image=$service:dev
    id=$(docker image inspect --format '{{.Id}}' "$image")
    if [[ -n ${REGISTRY:-} ]]; then
      image=${REGISTRY%/}/$service:${id:7:12}
      docker tag "$service:dev" "$image"
      docker push "$image"
    elif [[ $context == kind-* ]]; then
      kind load docker-image --name "${context#kind-}" "$image"
    elif kube get nodes -l minikube.k8s.io/name -o name 2>/dev/null | grep -q .; then
      minikube --profile "$context" image load "$image"
    else
      echo "REGISTRY is not set, so the cluster must be able to see $image already"
    fi
    use_image "$service" "$image" "$id"
  done
}

build_in_cluster() {
  command -v oc >/dev/null || die "building on OpenShift needs oc; or set REGISTRY to build here"
  kube apply -f k8s/openshift/builds.yaml
  tar -czf "$overlay/source.tar.gz" Dockerfile Cargo.{toml,lock} ./*/Cargo.toml ./*/src ./*/benches web/{assets,index.html}
  for service in "${services[@]}"; do
    openshift start-build "$service" --from-archive "$overlay/source.tar.gz" --follow --wait
    local image
    image=$(kube get imagestreamtag "$service:dev" -o 'jsonpath={.image.dockerImageReference}')
    use_image "$service" "$image" "$image"
  done
}

# The id is there so that a rebuilt image under an old name is rolled out too.
use_image() {
  cat >>"$overlay/kustomization.yaml" <<END
  - target: { kind: Deployment, name: $1 }
    patch: |
      - { op: replace, path: /spec/template/spec/containers/0/image, value: "$2" }
      - { op: add, path: /spec/template/metadata/annotations, value: { halfopen/image-id: "$3" } }
END
}

make_token() {
  [[ -z $(kube get secret halfopen-token --ignore-not-found -o name) ]] || return 0
  od -An -N24 -tx1 /dev/urandom | tr -d ' \n' | kube create secret generic halfopen-token --from-file token=/dev/stdin
  kube label secret halfopen-token app.kubernetes.io/part-of=halfopen
}

deploy() {
  local platform=${PLATFORM:-kubernetes} layers
  case $platform in
    kubernetes) layers=../base ;;
    openshift) layers=../openshift ;;
    *) die "PLATFORM must be kubernetes or openshift" ;;
  esac
  case ${MONITORING:-no} in
    yes | true | 1) layers+=", ../monitoring" ;;
    no | false | 0) ;;
    *) die "MONITORING must be yes or no" ;;
  esac
  choose_target
  # Any namespace has this account, and asking for it needs no cluster-wide right.
  kube get serviceaccount default >/dev/null 2>&1 || kube get namespace "$namespace" >/dev/null 2>&1 || kube create namespace "$namespace"

  # Kustomize takes only relative paths, so the overlay goes beside its layers.
  overlay=$(mktemp -d k8s/.deploy.XXXXXX)
  trap 'rm -rf "$overlay"' EXIT
  printf 'resources: [%s]\npatches:\n' "$layers" >"$overlay/kustomization.yaml"
  if [[ $platform == openshift && -z ${REGISTRY:-} && ${BUILD:-} != here ]]; then build_in_cluster; else build_here; fi
  if [[ $platform == openshift ]]; then make_token; fi
  kube apply -k "$overlay"
  for service in "${services[@]}"; do
    kube rollout status "deployment/$service" --timeout 3m || die "$service did not start. If its image cannot be pulled, set REGISTRY"
  done

  local prefix="kubectl --context $context --namespace $namespace"
  if [[ $platform == openshift ]]; then
    printf '\nOpen https://%s\n' "$(kube get route greeting-service -o 'jsonpath={.spec.host}')"
    echo "For the token: $prefix get secret halfopen-token -o 'jsonpath={.data.token}' | base64 -d"
  else
    printf '\nRun this, then open http://127.0.0.1:8080\n  %s\n' "$prefix port-forward service/greeting-service 8080"
  fi
  if [[ $layers == *monitoring ]]; then
    printf 'For Grafana at http://127.0.0.1:3000\n  %s\n' "$prefix port-forward service/halfopen-grafana 3000"
  fi
}

undeploy() {
  choose_target
  local kinds=deployments,services,poddisruptionbudgets,configmaps,secrets,rolebindings,roles,serviceaccounts
  for kind in $(kube api-resources -o name 2>/dev/null | grep -E '^(routes|buildconfigs|imagestreams)\..*openshift\.io$'); do
    kinds+=,$kind
  done
  kube delete "$kinds" -l app.kubernetes.io/part-of=halfopen
  # If a pod had to make it anew, it has no label.
  kube delete configmap name-service-switch --ignore-not-found
}

case ${1:-} in
  deploy) deploy ;;
  undeploy) undeploy ;;
  *) die "usage: deploy.sh deploy | undeploy" ;;
esac
