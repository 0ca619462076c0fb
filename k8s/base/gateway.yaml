apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
  labels: &labels
    app.kubernetes.io/name: intarsia
    app.kubernetes.io/component: gateway
spec:
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: intarsia
          args: [run, gateway]
          env:
            - {name: INTARSIA_SERVER, value: "catalog:50051"}
            # The Ingress component puts its host in the first place.
            - name: INTARSIA_ALLOWED_HOST
              value: localhost gateway gateway.intarsia gateway.intarsia.svc gateway.intarsia.svc.cluster.local
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: 8080}
          resources:
            requests: {cpu: 500m, memory: 192Mi}
            limits: {cpu: "1", memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: {app.kubernetes.io/name: intarsia, app.kubernetes.io/component: gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gateway
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: gateway}
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: intarsia, app.kubernetes.io/component: gateway}
