apiVersion: batch/v1
kind: CronJob
metadata:
  name: flotilla-backup
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      # A job that hangs must not hold back the next day's.
      activeDeadlineSeconds: 21600
      template:
        metadata:
          labels: {app.kubernetes.io/name: flotilla-backup}
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            runAsGroup: 65532
            fsGroup: 65532
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: backup
              image: flotilla:local
              args: [backup, /backups, --keep=7, --addr=flotilla:6379, --password-file=/secrets/password]
              resources:
                requests: {cpu: 100m, memory: 128Mi}
                limits: {cpu: "1", memory: 1Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: backups, mountPath: /backups}
                - {name: secrets, mountPath: /secrets, readOnly: true}
          volumes:
            - name: backups
              persistentVolumeClaim: {claimName: flotilla-backups}
            - name: secrets
              secret:
                secretName: flotilla
                defaultMode: 0440
                items: [{key: password, path: password}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: flotilla-backups
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
