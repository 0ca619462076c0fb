apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: intarsia
resources:
  - namespace.yaml
  - segmentation.yaml
  - descriptor.yaml
  - matching.yaml
  - catalog.yaml
  - gateway.yaml
  - crawler.yaml
  - network.yaml
patches:
  - path: every-service.yaml
    target: {kind: Deployment}
configMapGenerator:
  - name: settings
    literals:
      - INTARSIA_HOST=0.0.0.0
      - INTARSIA_GRPC_PORT=50051
      - INTARSIA_PROBE_PORT=50050
      - INTARSIA_METRICS_PORT=9090
      - INTARSIA_DRAIN_SECONDS=5
      - INTARSIA_LOG_FORMAT=json
      - INTARSIA_LOG_LEVEL=info
