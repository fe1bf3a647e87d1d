apiVersion: apps/v1
kind: Deployment
metadata:
  name: holdfast
  labels:
    app.kubernetes.io/name: holdfast
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: holdfast
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: holdfast
        app.kubernetes.io/component: controller
    spec:
      serviceAccountName: holdfast
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: holdfast
          image: registry.example.com/holdfast:v1
          command: [/holdfast, controller]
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
          readinessProbe:
            httpGet: {path: /readyz, port: 8087}
            periodSeconds: 5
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
