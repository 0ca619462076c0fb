apiVersion: apps/v1
kind: Deployment
metadata:
  name: matching
  labels: &labels
    app.kubernetes.io/name: intarsia
    app.kubernetes.io/component: matching
spec:
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: intarsia
          args: [run, matching]
          env:
            - name: INTARSIA_ELASTICSEARCH
              valueFrom:
                configMapKeyRef: {name: store, key: url}
            - name: INTARSIA_ELASTICSEARCH_PASSWORD
              valueFrom:
                secretKeyRef: {name: elasticsearch, key: password, optional: true}
            - name: INTARSIA_ELASTICSEARCH_API_KEY
              valueFrom:
                secretKeyRef: {name: elasticsearch, key: api-key, optional: true}
          ports:
            - {name: grpc, containerPort: 50051}
          startupProbe:
            grpc: {port: 50050, service: liveness}
          livenessProbe:
            grpc: {port: 50050, service: liveness}
          readinessProbe:
            grpc: {port: 50050}
          resources:
            requests: {cpu: 500m, memory: 384Mi}
            limits: {cpu: "2", memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: matching
spec:
  selector: {app.kubernetes.io/name: intarsia, app.kubernetes.io/component: matching}
  # Headless, so that callers see every replica and take turns among them.
  clusterIP: None
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: matching
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: matching}
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: 80}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: matching
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: intarsia, app.kubernetes.io/component: matching}
