# Values of Holdfast's chart. Those for Velero's own chart are in helm/values.yaml.

# Required: the image that `make image` pushed, with its tag or digest.
image: ""
# Always, IfNotPresent or Never. Empty leaves it to Kubernetes.
imagePullPolicy: ""
# Such as [{name: my-registry}].
imagePullSecrets: []
# Labels for every object that the chart makes.
commonLabels: {}

# Protects new volumes, empties the trash, releases the snapshots of deleted backups, and serves metrics.
controller:
  enabled: true
  # One acts, and the others stand by.
  replicas: 1
  # How long volumes outlive their PVCs where no Namespace or StorageClass sets that, such as 7d. Empty means off.
  trash: ""
  # Deletes the PVCs of a StatefulSet that is labelled kube-volume-cleaner.io/on-delete=cleanup-pvcs, once it has gone.
  retention:
    enabled: true
    # Empty means 24h.
    deleteAfter: ""
  # Report the PVCs and volumes that are due, and delete none.
  noDelete: false
  # How old a namespace's newest backup may be, unless it has holdfast.dev/max-age. Empty means any age.
  maxAge: ""
  # The right to download backups, Secrets included, for the metrics of each namespace's protection. See rbac/backups.yaml.
  readBackups: true
  # More flags of `holdfast controller`.
  extraArgs: []
  # These are merged into what controller/deployment.yaml has.
  resources: {}
  env: []
  volumes: []
  volumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

# Makes the API server refuse to delete a namespace after `holdfast protect NS --guard`. It needs Kubernetes 1.30 or later.
guard:
  enabled: true

# Restores each namespace's latest backup into a scratch namespace, checks it, and removes the copy.
# Its account can create Restores, and can delete namespaces and create Jobs across the cluster.
drill:
  enabled: true
  schedule: "17 3 * * *"
  # Such as Europe/Berlin. Empty means that of the cluster's controller manager.
  timeZone: ""
  suspend: false
  # A namespace with data fails if it has no backup this young, unless it has its own holdfast.dev/max-age. Empty means 26h.
  maxAge: ""
  # Drill only the namespaces with these labels, such as tier=gold. Empty means all.
  selector: ""
  # More flags of `holdfast drill`, such as --verify-image.
  extraArgs: []
  # These are merged into what drill/cronjob.yaml has.
  resources: {}
  env: []
  volumes: []
  volumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

monitoring:
  # The PodMonitor and the alerts need the Prometheus Operator.
  enabled: false
  # The labels by which your Prometheus selects monitors and rules, such as {release: kube-prometheus-stack}.
  labels: {}
  podMonitor:
    enabled: true
  alerts:
    enabled: true
    # Where your team browses this repository. It goes before each alert's link, which is docs/runbook.md#section.
    docsURL: ""
  # A ConfigMap that Grafana's sidecar finds by its labels.
  dashboard:
    enabled: true
    labels: {grafana_dashboard: "1"}
    annotations: {}
