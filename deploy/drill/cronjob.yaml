apiVersion: batch/v1
kind: CronJob
metadata:
  # The alerts look for names that start like this.
  name: holdfast-drill
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  failedJobsHistoryLimit: 3
  jobTemplate:
    spec:
      # A second try that passes would hide the first.
      backoffLimit: 0
      # Ends a run before the next is due. A pod that never starts would hold up every later drill.
      activeDeadlineSeconds: 82800
      template:
        metadata:
          labels:
            app.kubernetes.io/name: holdfast
            app.kubernetes.io/component: drill
        spec:
          serviceAccountName: holdfast-drill
          restartPolicy: Never
          # Time to remove the scratch namespace.
          terminationGracePeriodSeconds: 300
          nodeSelector:
            kubernetes.io/os: linux
          containers:
            - name: drill
              image: registry.example.com/holdfast:v1
              command: [/holdfast, drill]
              # Each namespace with data needs a backup from the last 26 hours, or from within its own holdfast.dev/max-age.
              # The timeout is for each namespace.
              args: [--all-namespaces, --from-latest, --max-age=26h, --output=json, --timeout=30m]
              env:
                - name: VELERO_NAMESPACE
                  valueFrom:
                    fieldRef: {fieldPath: metadata.namespace}
              resources:
                requests: {cpu: 10m, memory: 64Mi}
                limits: {memory: 512Mi}
              securityContext:
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
                seccompProfile:
                  type: RuntimeDefault
