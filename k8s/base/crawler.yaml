apiVersion: batch/v1
kind: CronJob
metadata:
  name: crawler
spec:
  schedule: "0 3 * * *"
  # Name your own sites in `args` and lift this, in your overlay.
  suspend: true
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      # Exit code 1 is a whole crawl in which some pictures failed, and 2 is a wrong setting.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {operator: In, values: [1, 2]}
      template:
        metadata:
          labels: {app.kubernetes.io/name: intarsia, app.kubernetes.io/component: crawler}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: intarsia
              image: intarsia:1.0.0
              command: [intarsia]
              args: [crawl, "https://example.org/"]
              env:
                - {name: INTARSIA_SERVER, value: "catalog:50051"}
                - {name: INTARSIA_DATA, value: /data}
                - name: INTARSIA_TOKEN
                  valueFrom:
                    secretKeyRef: {name: intarsia, key: token}
              resources:
                requests: {cpu: 100m, memory: 192Mi}
                limits: {cpu: "1", memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: frontier, mountPath: /data}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: frontier
              persistentVolumeClaim: {claimName: frontier}
            - name: tmp
              emptyDir: {sizeLimit: 10Gi}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: frontier
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}
