apiVersion: apps/v1
kind: Deployment
metadata:
  name: descriptor
spec:
  template:
    spec:
      initContainers:
        - name: models
          volumeMounts:
            - {name: models, mountPath: /data/models, readOnly: true}
      containers:
        - name: intarsia
          volumeMounts:
            - {name: models, mountPath: /data/models, readOnly: true}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
