apiVersion: apps/v1
kind: Deployment
metadata:
  name: catalog
  labels: &labels
    app.kubernetes.io/name: intarsia
    app.kubernetes.io/component: catalog
spec:
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: intarsia
          args: [run, catalog]
          env:
            - {name: INTARSIA_SEGMENTATION, value: "segmentation:50051"}
            - {name: INTARSIA_DESCRIPTOR, value: "descriptor:50051"}
            - {name: INTARSIA_MATCHING, value: "matching:50051"}
          ports:
            - {name: grpc, containerPort: 50051}
          startupProbe:
            grpc: {port: 50050, service: liveness}
          livenessProbe:
            grpc: {port: 50050, service: liveness}
          readinessProbe:
            grpc: {port: 50050}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {cpu: "2", memory: 3Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: catalog
spec:
  selector: {app.kubernetes.io/name: intarsia, app.kubernetes.io/component: catalog}
  # Headless, so that callers see every replica and take turns among them.
  clusterIP: None
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: catalog
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: catalog}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: catalog
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: intarsia, app.kubernetes.io/component: catalog}
