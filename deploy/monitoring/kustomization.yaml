# Scraping and alerts for the Prometheus Operator, and a dashboard for Grafana.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: velero
resources:
  - podmonitor.yaml
  - alerts.yaml
configMapGenerator:
  - name: holdfast-dashboard
    files: [dashboard.json]
    options:
      disableNameSuffixHash: true
      # Grafana's sidecar loads the ConfigMaps that have this label.
      labels: {grafana_dashboard: "1"}
