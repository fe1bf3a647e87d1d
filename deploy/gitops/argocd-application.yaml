# Merge this into an Argo CD Application. A restored claim or snapshot has another
# source than its manifest, and the source is immutable, so a sync would fail on it.
# docs/gitops.md says what the rules cost, and how to narrow them.
spec:
  ignoreDifferences:
    - group: ""
      kind: PersistentVolumeClaim
      jsonPointers:
        - /spec/dataSource
        - /spec/dataSourceRef
        - /spec/volumeName
        - /spec/selector
        # A restore changes these on some claims only. While they are ignored, Git cannot grow a claim.
        - /spec/storageClassName
        - /spec/resources/requests/storage
        - /spec/resources/limits/storage
    - group: snapshot.storage.k8s.io
      kind: VolumeSnapshot
      jsonPointers: [/spec/source]
    - group: groupsnapshot.storage.k8s.io
      kind: VolumeGroupSnapshot
      jsonPointers: [/spec/source]
  syncPolicy:
    # Without this, the rules change only the diff, and a sync still sends the fields.
    syncOptions: [RespectIgnoreDifferences=true]
