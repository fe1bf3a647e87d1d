package holds

import (
	"slices"
	"sync"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/velero/phases"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// changes is what the watches have told of since the last sweep. A sweep reads only the snapshots that it names.
type changes struct {
	handles   map[holds.Handle]bool
	snapshots map[types.NamespacedName]bool
	// deleting has the Backups that were seen in phase Deleting. The object may go before the next sweep.
	deleting []*velerov1.Backup
	// ofBackups says that a backup has ended or gone, or that a cut may have been left behind.
	ofBackups bool
}

// changeLog is written by the watches, and read by the sweeps.
type changeLog struct {
	mutex sync.Mutex
	changes
}

func (l *changeLog) note(edit func(*changes)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.handles == nil {
		l.handles, l.snapshots = map[holds.Handle]bool{}, map[types.NamespacedName]bool{}
	}
	edit(&l.changes)
}

func (l *changeLog) take() (taken changes) {
	l.note(func(noted *changes) { taken, *noted = *noted, changes{} })
	return taken
}

func (c *changes) addDeleting(backup *velerov1.Backup) {
	// By UID, so that a Backup which only claims another's id does not take that one's place.
	if !slices.ContainsFunc(c.deleting, func(known *velerov1.Backup) bool { return known.UID == backup.UID }) {
		c.deleting = append(c.deleting, backup)
	}
}

// NoteBackup is told of each change to a Backup, and reports whether it calls for a sweep.
// It releases nothing for a Backup that merely goes: it may only be unsynced.
func (r *Reconciler) NoteBackup(backup *velerov1.Backup) bool {
	if !phases.BackupEnded(backup) {
		return false
	}
	r.changed.note(func(c *changes) {
		c.ofBackups = true
		if backup.Status.Phase == velerov1.BackupPhaseDeleting {
			c.addDeleting(backup)
		}
	})
	return true
}

// noteContent counts one without marks too, as it may name a held snapshot.
func (r *Reconciler) noteContent(content *holds.Content) bool {
	r.ledger.Expect(content)
	r.changed.note(func(c *changes) {
		c.handles[holds.HandleOf(content)] = true
		// It may be a cut that the driver's sidecar has forgotten.
		c.ofBackups = c.ofBackups || content.DeletionTimestamp != nil && holds.IsCutName(content.Spec.VolumeSnapshotRef.Name)
	})
	return true
}

// noteSnapshot counts every change: one that has no finalizer goes without ever being Terminating.
func (r *Reconciler) noteSnapshot(snapshot *holds.Snapshot) bool {
	r.changed.note(func(c *changes) { c.snapshots[client.ObjectKeyFromObject(snapshot)] = true })
	return true
}

func (r *Reconciler) noteClaim(claim *corev1.PersistentVolumeClaim) bool {
	if !snapshots.HasWorkingSource(claim) {
		return false
	}
	r.changed.note(func(c *changes) {
		c.snapshots[types.NamespacedName{Namespace: claim.Namespace, Name: holds.SourceSnapshot(claim)}] = true
	})
	return true
}
