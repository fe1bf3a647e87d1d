package holds

import (
	"github.com/holdfast-dev/holdfast/internal/controller/rights"
	"github.com/holdfast-dev/holdfast/internal/groups"
)

// Rights are what the controller needs, in all namespaces.
var Rights = []rights.Right{
	{Group: "snapshot.storage.k8s.io", Resource: "volumesnapshotcontents", Verbs: "get list watch patch delete"},
	{Group: "snapshot.storage.k8s.io", Resource: "volumesnapshots", Verbs: "list watch delete"},
	{Resource: "persistentvolumeclaims", Verbs: "get list watch"},
	{Resource: "persistentvolumes", Verbs: "get patch"},
	{Group: "velero.io", Resource: "backups", Verbs: "list watch"},
}

// GroupRights are needed only for group snapshots. Without them, the plugin and the CLI still settle those.
var GroupRights = []rights.Right{
	{Group: groups.APIGroup, Resource: "volumegroupsnapshotcontents", Verbs: "get list patch delete"},
	{Group: groups.APIGroup, Resource: "volumegroupsnapshots", Verbs: "list delete"},
	{Group: "snapshot.storage.k8s.io", Resource: "volumesnapshots", Verbs: "patch"},
}
