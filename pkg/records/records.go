// Package records is the format in which a backup remembers snapshots.
package records

import (
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Version is the format that this release writes, and the newest that it reads.
const Version = 1

// Storage is all that a fresh pair needs to know of one snapshot in storage.
type Storage struct {
	Driver string `json:"driver"`
	Handle string `json:"handle"`
	// Cluster is the UID of kube-system in the cluster that owns the snapshot.
	Cluster string `json:"cluster"`
	// Content is the VolumeSnapshotContent that the backup put its hold on.
	Content string `json:"content"`
	// Cut says that this backup made the snapshot, which goes when the backup does.
	Cut   bool   `json:"cut,omitempty"`
	Class string `json:"class,omitempty"`
	// Policy is the one from before any hold.
	Policy     snapshotv1.DeletionPolicy   `json:"policy"`
	VolumeMode corev1.PersistentVolumeMode `json:"volumeMode,omitempty"`
	Bytes      int64                       `json:"bytes,omitempty"`
	Created    time.Time                   `json:"created,omitzero"`
	// DeletionSecret is a reference. A secret's value is never recorded.
	DeletionSecret *corev1.SecretReference `json:"deletionSecret,omitempty"`
	// ManagedBy is the node whose sidecar serves the snapshot, for drivers with local storage.
	ManagedBy string `json:"managedBy,omitempty"`
	// Node is the node whose disks have the snapshot, for drivers with local storage and one sidecar for all nodes.
	Node string `json:"node,omitempty"`
	// SourceVolume is the handle of the snapshot's volume. It is set only if a restore depends on that volume.
	SourceVolume string `json:"sourceVolume,omitempty"`
	// AllowModeChange says that an administrator lets the snapshot be restored in the other volume mode.
	AllowModeChange bool `json:"allowModeChange,omitempty"`
	// Group is set for a member of a group snapshot.
	Group *Group `json:"group,omitempty"`
}

// Snapshot is a user's VolumeSnapshot.
type Snapshot struct {
	Name        string                          `json:"name"`
	Labels      map[string]string               `json:"labels,omitempty"`
	Annotations map[string]string               `json:"annotations,omitempty"`
	Source      snapshotv1.VolumeSnapshotSource `json:"source"`
	Storage     Storage                         `json:"storage"`
	// UID and Owners are from the time of the backup. Older records have neither.
	UID    types.UID               `json:"uid,omitempty"`
	Owners []metav1.OwnerReference `json:"owners,omitempty"`
	// MemberOf is the VolumeGroupSnapshot that owns it, if any. Storage.Group is then set too.
	MemberOf *GroupSnapshot `json:"memberOf,omitempty"`
}

// Cover is what has a claim's data.
type Cover string

// The covers. Storage is set for CoverHoldfast alone.
const (
	CoverHoldfast   Cover = "holdfast"
	CoverVeleroCSI  Cover = "velero-csi"
	CoverDataMover  Cover = "data-mover"
	CoverFileSystem Cover = "file-system"
	CoverNative     Cover = "native-snapshot"
	// CoverSkipped means that the backup was told to leave the data out.
	CoverSkipped Cover = "skipped"
	// CoverUnbound means that the claim had no volume yet.
	CoverUnbound Cover = "unbound"
	// CoverUnsupported means that nothing could cover the volume, or an override forbade it. Velero restores the claim as it would alone.
	CoverUnsupported Cover = "unsupported"
	// CoverFailed means that the claim should have had data, and has none.
	CoverFailed Cover = "failed"
)

// ByVelero reports whether the data is Velero's own to store and restore.
func (c Cover) ByVelero() bool {
	return c == CoverVeleroCSI || c == CoverDataMover || c == CoverFileSystem || c == CoverNative
}

// Claim says where a claim's data is, or why there is none.
type Claim struct {
	Cover   Cover    `json:"cover"`
	Reason  string   `json:"reason,omitempty"`
	Storage *Storage `json:"storage,omitempty"`
	Volume  *Volume  `json:"volume,omitempty"`
	// Source is the data source in the claim's manifest, which Velero removes.
	Source     *corev1.TypedObjectReference `json:"source,omitempty"`
	DataVolume DataVolume                   `json:"dataVolume,omitempty"`
	// Carrier says that the backup has a carrier for the claim's namespace.
	Carrier bool `json:"carrier,omitempty"`
}

// Volume is what a claim's new volume takes over from the old one.
type Volume struct {
	ReclaimPolicy corev1.PersistentVolumeReclaimPolicy `json:"reclaimPolicy"`
	Labels        map[string]string                    `json:"labels,omitempty"`
	// MountOptions are set unless they were those of the volume's class.
	MountOptions []string `json:"mountOptions,omitempty"`
	// Unkept names the fields of a hand-made volume that its successor cannot be given.
	Unkept []string `json:"unkept,omitempty"`
	// Request is the size that a restored claim is expanded to, if its driver could only provision it smaller.
	Request int64 `json:"request,omitempty"`
}
