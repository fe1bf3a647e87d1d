apiVersion: v1
kind: ServiceAccount
metadata:
  name: holdfast-drill
  namespace: velero
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: holdfast-drill
  namespace: velero
rules:
  - apiGroups: [velero.io]
    resources: [backups]
    verbs: [get, list, watch, create]
  - apiGroups: [velero.io]
    resources: [restores]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [velero.io]
    resources: [schedules, backupstoragelocations]
    verbs: [get]
  - apiGroups: [velero.io]
    resources: [deletebackuprequests]
    verbs: [get, list, create]
  - apiGroups: [velero.io]
    resources: [serverstatusrequests]
    verbs: [get, watch, create, delete]
  - apiGroups: [velero.io]
    resources: [downloadrequests]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: holdfast-drill
  namespace: velero
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: holdfast-drill
subjects:
  - kind: ServiceAccount
    name: holdfast-drill
    namespace: velero
---
# A scratch namespace's name is not known ahead, so these rights cannot be limited to it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: holdfast-drill
rules:
  - apiGroups: [velero.io]
    resources: [backups]
    verbs: [list]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, patch, delete]
  # Without these two, the content of a restored group stays until the controller or a backup's deletion removes it.
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshotcontents]
    verbs: [get, list, patch, delete]
  - apiGroups: [groupsnapshot.storage.k8s.io]
    resources: [volumegroupsnapshots]
    verbs: [list]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [get, list]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [nodes, events, pods]
    verbs: [list]
  # To name what holds up a scratch namespace's deletion. Secrets are left out: a list would show them all.
  - apiGroups: [""]
    resources: [configmaps, serviceaccounts]
    verbs: [list]
  # For --verify-pod, whose scratch namespace is cut off from the network.
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create]
  # For --verify-image and --verify-pod.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: holdfast-drill
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: holdfast-drill
subjects:
  - kind: ServiceAccount
    name: holdfast-drill
    namespace: velero
