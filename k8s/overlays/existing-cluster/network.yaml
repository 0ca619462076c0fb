# Add a `to` for your cluster's addresses.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-elasticsearch
spec:
  podSelector: {matchLabels: {app.kubernetes.io/component: matching}}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 9200}, {port: 443}]
