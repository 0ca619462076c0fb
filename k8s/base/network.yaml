apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: deny-by-default
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-dns
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - to:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}
      ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
---
# Label the namespaces of your ingress controller and of your own callers `intarsia/client=true`.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: into-gateway
spec:
  podSelector: {matchLabels: {app.kubernetes.io/component: gateway}}
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {intarsia/client: "true"}}
      ports: [{port: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-catalog
spec:
  podSelector: {matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [gateway, crawler]}]}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchLabels: {app.kubernetes.io/component: catalog}}
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: into-catalog
spec:
  podSelector: {matchLabels: {app.kubernetes.io/component: catalog}}
  ingress:
    - from:
        - podSelector: {matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [gateway, crawler]}]}
        - namespaceSelector: {matchLabels: {intarsia/client: "true"}}
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-workers
spec:
  podSelector: {matchLabels: {app.kubernetes.io/component: catalog}}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector: {matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [segmentation, descriptor, matching]}]}
      ports: [{port: 50051}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: into-workers
spec:
  podSelector: {matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [segmentation, descriptor, matching]}]}
  ingress:
    - from:
        - podSelector: {matchLabels: {app.kubernetes.io/component: catalog}}
      ports: [{port: 50051}]
---
# For crawling, and for queries by URL.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-the-web
spec:
  podSelector: {matchExpressions: [{key: app.kubernetes.io/component, operator: In, values: [gateway, crawler]}]}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 80}, {port: 443}]
---
# For the models. A policy cannot name a host, and the hub's addresses change.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-the-hub
spec:
  podSelector: {matchLabels: {app.kubernetes.io/component: descriptor}}
  policyTypes: [Egress]
  egress:
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{port: 443}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: into-metrics
spec:
  podSelector: {matchLabels: {app.kubernetes.io/name: intarsia}}
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {intarsia/monitoring: "true"}}
      ports: [{port: 9090}]
