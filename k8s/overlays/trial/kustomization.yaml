# Intarsia with one Elasticsearch node of its own.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: intarsia
resources:
  - ../../base
  - elasticsearch.yaml
  - network.yaml
configMapGenerator:
  - name: store
    literals:
      - url=http://elasticsearch:9200
patches:
  - target: {kind: HorizontalPodAutoscaler}
    patch: '[{"op": "replace", "path": "/spec/minReplicas", "value": 1}]'
