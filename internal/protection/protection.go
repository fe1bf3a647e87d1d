// Package protection says how well each namespace is protected: by which backup, and by the trash.
// It does no I/O. The controller's metrics and the report both ask it, and check shares its rules.
package protection

import (
	"cmp"
	"maps"
	"slices"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/caveats"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/retention"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// Facts is all that Assess knows.
type Facts struct {
	Namespaces []corev1.Namespace
	Claims     []corev1.PersistentVolumeClaim
	Volumes    []corev1.PersistentVolume
	Contents   []*holds.Content
	// Backups are those in Velero's own namespace that can be restored, newest first.
	Backups []Backup
	// MaxBackups bounds how far back unread backups are asked for, for one namespace.
	MaxBackups int
	// Site needs its Cluster, Classes and Nodes.
	Site caveats.Site
	// MaxAge is for the namespaces that set none.
	MaxAge time.Duration
	// NoDelete says that the controller lets windows end without destroying anything.
	NoDelete bool
	Now      time.Time
}

// Backup is a backup, and what has been read of it.
type Backup struct {
	*velerov1.Backup
	// Digest is nil until it has been read. Unreadable says that this was tried, and failed.
	Digest     Digest
	Unreadable bool
}

// Status is how one namespace stands.
type Status struct {
	Name string
	// Namespace is nil if it does not exist.
	Namespace *corev1.Namespace
	// Claims are those with data, and Excluded those of them that a label keeps out of backups.
	Claims, Excluded Amount
	// OutsideTrash are the claims whose volumes would go with them.
	OutsideTrash Amount
	InTrash      Amount
	// Held are the snapshots that backups hold.
	Held Amount
	// MaxAge is zero for any age. MaxAgeErr says why the namespace's own was passed over.
	MaxAge    time.Duration
	MaxAgeErr error
	// Deleted is when the namespace's deletion began, or its volumes went to the trash with it. It is zero if nothing shows one.
	Deleted time.Time
	Coverage
}

// Lives is false of a namespace that is gone or being deleted.
func (s Status) Lives() bool { return s.Namespace != nil && s.Namespace.DeletionTimestamp == nil }

// HasData reports whether the namespace has claims that a backup should have.
func (s Status) HasData() bool { return s.Claims.Count > s.Excluded.Count }

// Assess returns, by name, each namespace that exists or has left a volume in the trash or a held snapshot.
func Assess(f Facts) []Status {
	cluster := newCluster(f)
	var all []Status
	for _, name := range slices.Sorted(maps.Keys(cluster.scenes)) {
		if !IsScratchNamespace(name) {
			all = append(all, cluster.assess(name, cluster.scenes[name]))
		}
	}
	return all
}

// cluster is the facts, indexed.
type cluster struct {
	Facts
	scenes  map[string]*scene
	volumes map[string]*corev1.PersistentVolume
	held    map[heldBy]bool
	backups []indexedBackup
}

// scene is one namespace's share of the facts.
type scene struct {
	namespace *corev1.Namespace
	claims    []*corev1.PersistentVolumeClaim
	trashed   []*corev1.PersistentVolume
	held      Amount
}

type heldBy struct {
	handle holds.Handle
	holdID string
}

func newCluster(f Facts) *cluster {
	c := &cluster{Facts: f, scenes: map[string]*scene{}, volumes: make(map[string]*corev1.PersistentVolume, len(f.Volumes)), held: map[heldBy]bool{}}
	for i := range f.Namespaces {
		c.sceneOf(f.Namespaces[i].Name).namespace = &f.Namespaces[i]
	}
	for i := range f.Claims {
		if claim := &f.Claims[i]; isWorthKeeping(claim) {
			in := c.sceneOf(claim.Namespace)
			in.claims = append(in.claims, claim)
		}
	}
	for i := range f.Volumes {
		volume := &f.Volumes[i]
		c.volumes[volume.Name] = volume
		// A Released volume whose own policy is Retain is not the trash's to keep, or to destroy.
		if trash.InTrash(volume) && trash.OwnPolicy(volume) != corev1.PersistentVolumeReclaimRetain {
			in := c.sceneOf(volume.Spec.ClaimRef.Namespace)
			in.trashed = append(in.trashed, volume)
		}
	}
	c.indexHolds()
	for _, backup := range f.Backups {
		c.backups = append(c.backups, indexBackup(backup))
	}
	return c
}

func (c *cluster) sceneOf(namespace string) *scene {
	if c.scenes[namespace] == nil {
		c.scenes[namespace] = &scene{}
	}
	return c.scenes[namespace]
}

// indexHolds counts each snapshot once, for the namespace that `snapshots list` would show once its VolumeSnapshots have gone.
func (c *cluster) indexHolds() {
	groups := map[holds.Handle][]holds.Entry{}
	for _, content := range c.Contents {
		for _, hold := range holds.On(content) {
			c.held[heldBy{holds.HandleOf(content), hold.ID}] = true
		}
		if handle := holds.HandleOf(content); len(holds.On(content)) > 0 {
			groups[handle] = append(groups[handle], holds.Entry{Content: content, Member: holds.Member{Role: holds.RoleOf(content)}})
		}
	}
	for handle, entries := range groups {
		item := holds.Standing{Handle: handle, Entries: entries}.Item(nil)
		c.sceneOf(item.Namespace).held.Add(item.Bytes)
	}
}

func (c *cluster) assess(name string, in *scene) Status {
	status := Status{Name: name, Namespace: in.namespace, Held: in.held, Deleted: in.deleted()}
	if in.namespace != nil {
		status.MaxAge, status.MaxAgeErr = MaxAge(in.namespace, c.MaxAge)
		// No backup will ever have it, so only a limit of its own is meant.
		if filters.LabelledOut(in.namespace) {
			status.MaxAge, status.MaxAgeErr = MaxAge(in.namespace, 0)
		}
	}
	for _, claim := range in.claims {
		bytes := retention.Bytes(claim)
		status.Claims.Add(bytes)
		if in.excludes(claim) {
			status.Excluded.Add(bytes)
		}
		if claim.Status.Phase == corev1.ClaimBound && !c.outlives(claim) {
			status.OutsideTrash.Add(bytes)
		}
	}
	for _, volume := range in.trashed {
		status.InTrash.Add(volume.Spec.Capacity.Storage().Value())
	}
	status.Coverage = c.cover(name, in)
	return status
}

// excludes reports whether Velero's label, on a claim or on its namespace, keeps the claim out of backups.
func (s *scene) excludes(claim *corev1.PersistentVolumeClaim) bool {
	return filters.LabelledOut(claim) || s.namespace != nil && filters.LabelledOut(s.namespace)
}

// outlives reports whether a claim's volume stays when the claim is deleted, in the trash or by its own policy.
func (c *cluster) outlives(claim *corev1.PersistentVolumeClaim) bool {
	volume := c.volumes[claim.Spec.VolumeName]
	return volume != nil && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
}

// deleted goes by the namespace's UID in the trash's marks, as GitOps may have made another of that name at once.
func (s *scene) deleted() time.Time {
	var last time.Time
	for _, volume := range s.trashed {
		marks, _ := trash.Current(volume)
		ofThisNamespace := s.namespace != nil && s.namespace.DeletionTimestamp == nil && cmp.Or(marks.Namespace.UID, s.namespace.UID) == s.namespace.UID
		if at := trash.DeletedAt(volume); !ofThisNamespace && at.After(last) {
			last = at
		}
	}
	hasData := slices.ContainsFunc(s.claims, func(claim *corev1.PersistentVolumeClaim) bool { return !s.excludes(claim) })
	if s.namespace != nil && s.namespace.DeletionTimestamp != nil && (hasData || !last.IsZero()) {
		return s.namespace.DeletionTimestamp.Time
	}
	return last
}
