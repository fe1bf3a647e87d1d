apiVersion: groupsnapshot.storage.k8s.io/v1
kind: VolumeGroupSnapshotClass
metadata:
  name: lab
  labels: {velero.io/csi-volumegroupsnapshot-class: "true"}
driver: lab.csi.holdfast.dev
deletionPolicy: Delete
---
apiVersion: groupsnapshot.storage.k8s.io/v1
kind: VolumeGroupSnapshotClass
metadata: {name: lab-retain}
driver: lab.csi.holdfast.dev
deletionPolicy: Retain
