# A nightly "fde run" and "fde gc" against an S3 lake. The image is fde's with a project copied in: see docs/scheduling.md.
#
#   kubectl create secret generic fde --from-env-file=fde.env && kubectl apply -f infra/cronjob.yaml
apiVersion: batch/v1
kind: CronJob
metadata:
  name: fde
spec:
  schedule: "5 0 * * *"
  # Must match the project's time zone.
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 3
      # A job that hangs must not keep the next night's from starting.
      activeDeadlineSeconds: 79200
      podFailurePolicy:
        rules:
          # Exit status 2 is a usage or definition error, which a retry cannot fix.
          - action: FailJob
            onExitCodes: { containerName: fde, operator: In, values: [2] }
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 1000
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: fde
              image: my-fde-project:1
              # gc runs even after a failure, and the run's status is the job's.
              command:
                [sh, -c, 'trap "kill \$!; wait; exit 143" TERM; fde run & wait $!; status=$?; fde gc && exit $status']
              envFrom:
                - secretRef: { name: fde }
              resources:
                requests: { cpu: "1", memory: 2Gi }
                limits: { memory: 4Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: temp, mountPath: /project/.fde, subPath: cache }
                - { name: temp, mountPath: /tmp, subPath: tmp }
          volumes:
            - name: temp
              emptyDir: {}
