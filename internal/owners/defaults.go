package owners

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
)

// The kinds that are left alone unless the configuration asks for their owner's kind. docs/owners.md lists them too.
var (
	// Deleting one of these deletes data, and an owner takes a claim out of retention.
	// Nor do they get their children back: recover and rollback replace claims.
	kindsWithData = []schema.GroupKind{
		kube.ClaimKind, kube.VolumeKind, datavolumes.Kind, groups.ContentKind,
		{Group: kube.SnapshotKind.Group, Kind: "VolumeSnapshotContent"},
		{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"},
	}
	// A controller may replace or prune one of these as soon as it is back, and its children would go with it.
	shortLivedKinds = []schema.GroupKind{
		{Kind: "Pod"},
		{Group: "batch", Kind: "Job"},
		{Group: "kubevirt.io", Kind: "VirtualMachineInstance"},
		{Group: "cert-manager.io", Kind: "CertificateRequest"},
	}
	// Their controllers adopt these by selector or make new ones, and delete those that they own and have no use for.
	kindsThatControllersTend = []schema.GroupKind{
		{Kind: "ReplicationController"},
		{Group: "apps", Kind: "ReplicaSet"},
		{Group: "apps", Kind: "ControllerRevision"},
		{Group: "discovery.k8s.io", Kind: "EndpointSlice"},
	}
	// CloudNativePG, and EDB's build of it, rebuild a Cluster's status from the children that have no owner.
	ownersThatAdopt = []schema.GroupKind{
		{Group: "postgresql.cnpg.io", Kind: "Cluster"},
		{Group: "postgresql.k8s.enterprisedb.io", Kind: "Cluster"},
	}
	// An owner in one of these groups stands for snapshots that were taken once, and its controller deletes them if it starts again.
	groupsOfSnapshotOwners = []string{"snapshot.kubevirt.io", groups.SnapshotKind.Group}
)

func whyLeftAloneByDefault(child, owner schema.GroupKind) string {
	switch {
	case slices.Contains(ownersThatAdopt, owner), isClusterAPI(owner):
		return "the operator of " + owner.String() + " adopts its children by itself"
	case slices.Contains(kindsThatControllersTend, child):
		return "its controller adopts or replaces it"
	case slices.Contains(kindsWithData, child), slices.Contains(shortLivedKinds, child):
		return "a " + child.Kind + " is left alone, unless " + AlsoKey + " lists " + owner.String()
	case slices.Contains(kindsWithData, owner), slices.Contains(shortLivedKinds, owner), slices.Contains(groupsOfSnapshotOwners, owner.Group):
		return "the children of a " + owner.Kind + " are left alone, unless " + AlsoKey + " lists " + owner.String()
	}
	return ""
}

// isClusterAPI is true of its providers' kinds too.
func isClusterAPI(kind schema.GroupKind) bool {
	return strings.HasSuffix("."+kind.Group, ".cluster.x-k8s.io")
}
