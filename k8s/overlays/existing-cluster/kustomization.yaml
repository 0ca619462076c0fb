# Intarsia on an Elasticsearch cluster that you run, behind an Ingress. Change the URL here, and
# the host name in the component, or leave the component out.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: intarsia
resources:
  - ../../base
  - network.yaml
components:
  - ../../components/ingress
configMapGenerator:
  - name: store
    literals:
      - url=https://elasticsearch.example.org:9200
