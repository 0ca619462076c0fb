apiVersion: apps/v1
kind: Deployment
metadata:
  name: descriptor
  labels: &labels
    app.kubernetes.io/name: intarsia
    app.kubernetes.io/component: descriptor
spec:
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: intarsia
          args: [run, descriptor]
          ports:
            - {name: grpc, containerPort: 50051}
          startupProbe:
            grpc: {port: 50050, service: liveness}
          livenessProbe:
            grpc: {port: 50050, service: liveness}
          readinessProbe:
            grpc: {port: 50050}
          resources:
            requests: {cpu: 500m, memory: 320Mi}
            limits: {cpu: "2", memory: 768Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: descriptor
spec:
  selector: {app.kubernetes.io/name: intarsia, app.kubernetes.io/component: descriptor}
  # Headless, so that callers see every replica and take turns among them.
  clusterIP: None
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: descriptor
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: descriptor}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: descriptor
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: intarsia, app.kubernetes.io/component: descriptor}
