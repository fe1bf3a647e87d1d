# Merge this into a Flux Kustomization. A restored claim or snapshot has another
# source than its manifest, and the source is immutable, so applying it would fail.
# Never answer that with `force: true`: Flux would delete the claim and make a blank one.
#
# spec.ignore needs Flux 2.9. Before that, annotate the claims and snapshots in Git with
#   kustomize.toolkit.fluxcd.io/ssa: IfNotPresent
# docs/gitops.md says what the rules cost, and how to narrow them.
spec:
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
