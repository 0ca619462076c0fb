apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: intarsia
  annotations:
    # Its default of 1 MB would refuse a phone's photo. Other controllers have their own settings.
    nginx.ingress.kubernetes.io/proxy-body-size: 2000m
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
