// Package caveats says which snapshots of a backup are worth less than their records say, because of their driver's traits.
// check and drill both ask it, so they cannot disagree.
package caveats

import (
	"context"
	"fmt"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/traits"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// Site is what Of knows of the cluster.
type Site struct {
	Cluster   string
	Classes   snapshots.Classes
	Standings []holds.Standing
	Volumes   []corev1.PersistentVolume
	// VolumesUnknown says that the volumes could not be listed, so that one which is not among them is not missing.
	VolumesUnknown bool
	// Nodes is nil if they are not known.
	Nodes sets.Set[string]
}

// ReadClassesAndNodes goes without what the account may not list, as check and drill ran without those rights before.
func (s *Site) ReadClassesAndNodes(ctx context.Context, c client.Reader) (err error) {
	s.Classes, err = snapshots.ListClasses(ctx, c)
	if err != nil && !kube.NotServed(err) && !apierrors.IsForbidden(err) {
		return err
	}
	if !s.hasLocalSnapshots() {
		return nil
	}
	nodes, err := kube.ListAll(ctx, c, func(list *corev1.NodeList) []corev1.Node { return list.Items })
	if apierrors.IsForbidden(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("listing nodes: %w", err)
	}
	s.Nodes = sets.New[string]()
	for _, node := range nodes {
		s.Nodes.Insert(node.Name)
	}
	return nil
}

func (s *Site) hasLocalSnapshots() bool {
	return slices.ContainsFunc(s.Standings, func(standing holds.Standing) bool {
		storage := holds.Describe(standing.Entries[0].Content, "")
		return storage.ManagedBy != "" || s.Classes.Traits(storage).NodeLocal
	})
}

// Subject names a claim or a VolumeSnapshot of a backup, as an archive.Entry does.
type Subject struct{ Kind, Namespace, Name string }

// Caveat is why a snapshot cannot be counted on.
type Caveat struct {
	// Useless says that it cannot be restored. Otherwise it can for now, but nothing keeps it in storage.
	Useless bool
	Reason  string
}

// Of returns the caveats of a backup's claims and snapshots.
func (s *Site) Of(backup *velerov1.Backup, contents *archive.Contents) map[Subject]Caveat {
	found := map[Subject]Caveat{}
	add := func(subject Subject, storage records.Storage, volumeName string) {
		if caveat := s.Judge(backup, storage, volumeName); caveat.Reason != "" {
			found[subject] = caveat
		}
	}
	for _, claim := range contents.Claims {
		subject := Subject{archive.KindClaim, claim.Namespace, claim.Name}
		switch record := claim.Cover(); {
		case record.Storage != nil:
			add(subject, *record.Storage, claim.Spec.VolumeName)
		case record.Cover == records.CoverVeleroCSI:
			add(subject, s.velerosSnapshot(backup, claim), claim.Spec.VolumeName)
		}
	}
	for _, snapshot := range contents.Snapshots {
		if snapshot.Err == nil {
			add(Subject{archive.KindSnapshot, snapshot.Namespace, snapshot.Name}, snapshot.Storage, "")
		}
	}
	return found
}

// velerosSnapshot stands in for the record that a snapshot of Velero's own lacks.
func (s *Site) velerosSnapshot(backup *velerov1.Backup, claim archive.Claim) records.Storage {
	storage := records.Storage{Driver: claim.Annotations["volume.kubernetes.io/storage-provisioner"], Cluster: s.Cluster}
	if volume := s.volumeOf(storage, claim.Spec.VolumeName); volume != nil && volume.Spec.CSI != nil {
		storage.Driver = volume.Spec.CSI.Driver
	}
	// Without a class, the table alone speaks.
	storage.Class, _, _ = s.Classes.Choose(storage.Driver, claim.Annotations, backup.Annotations)
	return storage
}

// Judge returns the caveat of one snapshot of a backup. volumeName is that of its claim's volume, or "".
func (s *Site) Judge(backup *velerov1.Backup, storage records.Storage, volumeName string) Caveat {
	found := s.Classes.Traits(storage)
	node := snapshots.NodeOf(found, storage)
	switch {
	case found.NotRestorable:
		return Caveat{Useless: true, Reason: traits.WhyNotRestorable(storage.Driver)}
	case node != "" && s.Nodes != nil && !s.Nodes.Has(node):
		return Caveat{Useless: true, Reason: snapshots.Fit{Node: node, NodeGone: true}.Obstacle()}
	case !found.NeedVolume || storage.Cluster != s.Cluster:
		return Caveat{}
	}
	danger := "driver " + storage.Driver + " destroys its snapshot with its volume, and "
	volume := s.volumeOf(storage, volumeName)
	switch {
	case s.VolumesUnknown:
		return Caveat{Reason: danger + "this account may not list PersistentVolumes to see whether that is held. Use one that may"}
	case volume == nil:
		return Caveat{Reason: danger + "no PersistentVolume is left of that, so the snapshot may be gone"}
	}
	if exposure := trash.WhyNotHeld(volume, records.HoldID(backup)); exposure != "" {
		return Caveat{Reason: danger + "PersistentVolume " + volume.Name + " " + exposure + ". Back up again, which holds it"}
	}
	return Caveat{}
}

// volumeOf goes by the record, then by the claim's volume, then by the contents: older records do not name the volume.
func (s *Site) volumeOf(storage records.Storage, name string) *corev1.PersistentVolume {
	var standing holds.Standing
	if at := slices.IndexFunc(s.Standings, func(other holds.Standing) bool {
		return other.Handle == holds.Handle{Driver: storage.Driver, ID: storage.Handle}
	}); at >= 0 {
		standing = s.Standings[at]
	}
	for i := range s.Volumes {
		volume := &s.Volumes[i]
		source := volume.Spec.CSI
		byRecord := source != nil && source.Driver == storage.Driver && source.VolumeHandle == storage.SourceVolume
		if byRecord || storage.SourceVolume == "" && (volume.Name == name || standing.IsOf(volume)) {
			return volume
		}
	}
	return nil
}
