# Merge this into a Flux HelmRelease that has drift detection on.
# docs/gitops.md says what the rules cost, and how to narrow them.
spec:
  driftDetection:
    ignore:
      - target: {kind: PersistentVolumeClaim}
        paths:
          - /spec/dataSource
          - /spec/dataSourceRef
          - /spec/volumeName
          - /spec/selector
          # A restore changes these on some claims only. While they are ignored, Git cannot grow a claim.
          - /spec/storageClassName
          - /spec/resources/requests/storage
          - /spec/resources/limits/storage
      - target: {group: snapshot.storage.k8s.io, kind: VolumeSnapshot}
        paths: [/spec/source]
      - target: {group: groupsnapshot.storage.k8s.io, kind: VolumeGroupSnapshot}
        paths: [/spec/source]
