apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: elasticsearch
spec:
  serviceName: elasticsearch
  selector:
    matchLabels: &labels {app.kubernetes.io/component: elasticsearch}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: elasticsearch
          image: elasticsearch:8.19.21
          env:
            - {name: discovery.type, value: single-node}
            - {name: xpack.security.enabled, value: "true"}
            - {name: xpack.security.autoconfiguration.enabled, value: "false"}
            - {name: ES_JAVA_OPTS, value: -Xms1g -Xmx1g}
            - name: ELASTIC_PASSWORD
              valueFrom:
                secretKeyRef: {name: elasticsearch, key: password}
          ports:
            - {name: http, containerPort: 9200}
          readinessProbe:
            tcpSocket: {port: 9200}
          resources:
            requests: {cpu: "1", memory: 3Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /usr/share/elasticsearch/data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: elasticsearch
spec:
  clusterIP: None
  selector: {app.kubernetes.io/component: elasticsearch}
  ports:
    - {name: http, port: 9200}
