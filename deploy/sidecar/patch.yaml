apiVersion: apps/v1
kind: Deployment
metadata:
  name: velero
spec:
  template:
    metadata:
      annotations:
        kubectl.kubernetes.io/default-container: velero
    spec:
      containers:
        # Velero takes its pod's first container for itself. Naming it here keeps it first.
        - name: velero
        - name: holdfast
          image: registry.example.com/holdfast:v1
          command: [/holdfast, controller]
          # Velero has the ports 8080 and 8085.
          args:
            - --leader-elect
            - --metrics-bind-address=:8086
            - --health-probe-bind-address=:8087
          env:
            - name: VELERO_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
          ports:
            - name: holdfast-http
              containerPort: 8086
          livenessProbe:
            httpGet: {path: /healthz, port: 8087}
            initialDelaySeconds: 15
            timeoutSeconds: 5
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
            # Velero's pod may name another user, such as root.
            runAsUser: 65532
          volumeMounts:
            - name: holdfast-token
              mountPath: /var/run/secrets/kubernetes.io/serviceaccount
              readOnly: true
      volumes:
        - name: holdfast-token
          secret:
            secretName: holdfast-token
            # Velero must start even without it.
            optional: true
