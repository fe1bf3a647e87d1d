# What the metrics of each namespace need in Velero's namespace. Without it the controller runs, and warns.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-backups
  namespace: velero
rules:
  # Reading what each backup has. Whoever may download a backup can read the Secrets in it.
  - apiGroups: [velero.io]
    resources: [downloadrequests]
    verbs: [create, get]
  - apiGroups: [velero.io]
    resources: [backupstoragelocations]
    verbs: [get]
  # The results of drills.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-backups
  namespace: velero
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-backups
subjects:
  - kind: ServiceAccount
    name: holdfast
    namespace: velero
