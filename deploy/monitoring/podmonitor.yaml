apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: holdfast
spec:
  # The port's name finds the controller, in its own pod or in Velero's.
  selector: {}
  podMetricsEndpoints:
    - port: holdfast-http
      # Series name the namespace that they are about. Prometheus would put the pod's own in its place.
      honorLabels: true
