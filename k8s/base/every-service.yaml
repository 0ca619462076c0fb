# What the five Deployments share.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: every-service
spec:
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9090"}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Five seconds of not being ready, then up to twenty for the calls in hand.
      terminationGracePeriodSeconds: 35
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: intarsia
          image: intarsia:1.0.0
          command: [intarsia]
          envFrom:
            - configMapRef: {name: settings}
          env:
            - name: INTARSIA_TOKEN
              valueFrom:
                secretKeyRef: {name: intarsia, key: token}
          ports:
            - {name: metrics, containerPort: 9090}
          startupProbe: {periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {periodSeconds: 10, timeoutSeconds: 5}
          readinessProbe: {periodSeconds: 2, timeoutSeconds: 2, failureThreshold: 2}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # Large uploads wait here.
        - name: tmp
          emptyDir: {sizeLimit: 10Gi}
