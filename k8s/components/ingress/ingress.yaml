apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: intarsia
spec:
  tls:
    - hosts: [&host photos.example.org]
      secretName: ingress-tls
  rules:
    - host: *host
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: gateway, port: {name: http}}
