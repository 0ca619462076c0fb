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
      # A new replica takes no calls until it has the models, or has found them out of reach.
      initContainers:
        - name: models
          image: intarsia:1.0.0
          command: [python, -c]
          args:
            - |
              from intarsia.client import Client
              from intarsia.errors import FailedPrecondition
              with Client.open("/data") as client:
                  try:
                      print(client.models.load_all())
                  except FailedPrecondition as error:
                      print(error)
          envFrom:
            - configMapRef: {name: settings}
          resources: &resources
            requests: {cpu: 500m, memory: 768Mi}
            # Preparing SigLIP's graphs takes 1.7 GB for a moment.
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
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
          resources: *resources
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        # The models and their prepared graphs: 1.1 GB, and room for a second download.
        - name: data
          emptyDir: {sizeLimit: 3Gi}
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
