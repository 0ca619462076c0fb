apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-elasticsearch
spec:
  podSelector: {matchLabels: {app.kubernetes.io/component: matching}}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/component: elasticsearch}}
      ports: [{port: 9200}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: into-elasticsearch
spec:
  podSelector: {matchLabels: {app.kubernetes.io/component: elasticsearch}}
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/component: matching}}
      ports: [{port: 9200}]
