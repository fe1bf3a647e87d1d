package protection

import (
	"slices"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/retention"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// mostUnreadable ends a search. If so many backups cannot be downloaded, Velero or the bucket is down, and the next will fail too.
const mostUnreadable = 3

// Coverage is what the backups that were read have of a namespace. While Next or Unreadable is set, they may have more.
type Coverage struct {
	// Whole is the newest backup with all that the namespace had then, or nil.
	Whole *velerov1.Backup
	// Uncovered are the live claims whose data no backup has. The oldest has been there since UncoveredSince.
	Uncovered      Amount
	UncoveredNames []string
	UncoveredSince time.Time
	// TrashDeadline and RetentionDeadline are the next times at which a window destroys data that no backup has, or zero.
	TrashDeadline, RetentionDeadline time.Time

	// Next is the backup to read before the answer is final, or nil.
	Next *velerov1.Backup
	// Unreadable are the backups that could change the answer, and could not be downloaded.
	Unreadable []*velerov1.Backup
}

type indexedBackup struct {
	Backup
	holdID string
	// named is nil unless the backup includes namespaces by their exact names alone, which spares matching its globs against each.
	named sets.Set[string]
}

func indexBackup(backup Backup) indexedBackup {
	indexed := indexedBackup{Backup: backup, holdID: records.HoldID(backup.Backup)}
	if archive.EmptyWarning(backup.Backup) != "" {
		indexed.Digest = Digest{}
	}
	if names := filters.NamedNamespaces(backup.Backup); len(names) > 0 && len(names) == len(backup.Spec.IncludedNamespaces) {
		indexed.named = sets.New(names...)
	}
	return indexed
}

func (b indexedBackup) includes(namespace string) bool {
	if b.named != nil {
		return b.named.Has(namespace)
	}
	return filters.BackupIncludes(b.Backup.Backup, namespace)
}

func (b indexedBackup) started() *metav1.Time { return b.Status.StartTimestamp }

// sought is a claim, live or in the trash, whose data no backup has been seen to have.
type sought struct {
	claim *corev1.PersistentVolumeClaim
	// trashDeadline is set for one in the trash.
	trashDeadline time.Time
}

// cover looks in ever older backups, until one is whole and each claim is found, or no older one can help.
func (c *cluster) cover(name string, in *scene) Coverage {
	var coverage Coverage
	missing, looked := c.seek(in), 0
	wantsWhole := in.namespace != nil && in.namespace.DeletionTimestamp == nil
	hasRestored := slices.ContainsFunc(in.claims, mayBeRestored)
	for _, backup := range c.backups {
		mayBeWhole := wantsWhole && coverage.Whole == nil && (hasRestored || !backup.started().Before(&in.namespace.CreationTimestamp))
		if !mayBeWhole && !slices.ContainsFunc(missing, func(one sought) bool { return backup.mayHave(one.claim) }) {
			break
		}
		had := backup.Digest[name]
		if backup.Digest != nil && had == nil || !backup.includes(name) {
			continue
		}
		looked++
		switch {
		case had != nil:
			found := c.read(backup, had)
			missing = slices.DeleteFunc(missing, func(one sought) bool { return found.hasDataOf(one.claim) })
			if mayBeWhole && found.isWhole(in) {
				coverage.Whole = backup.Backup.Backup
			}
		case looked > c.MaxBackups:
		case backup.Unreadable:
			coverage.Unreadable = append(coverage.Unreadable, backup.Backup.Backup)
		default:
			coverage.Next = backup.Backup.Backup
		}
		if coverage.Next != nil || len(coverage.Unreadable) == mostUnreadable {
			break
		}
	}
	c.count(&coverage, missing)
	return coverage
}

func (b indexedBackup) mayHave(claim *corev1.PersistentVolumeClaim) bool {
	return !b.started().Before(&claim.CreationTimestamp) || mayBeRestored(claim) || b.wasRunningAt(claim.CreationTimestamp)
}

// wasRunningAt matters as Velero lists a namespace's claims some time after it has started.
func (b indexedBackup) wasRunningAt(moment metav1.Time) bool {
	return b.Status.CompletionTimestamp != nil && !b.Status.CompletionTimestamp.Before(&moment)
}

func (c *cluster) seek(in *scene) []sought {
	var all []sought
	for _, claim := range in.claims {
		if !in.excludes(claim) {
			all = append(all, sought{claim: claim})
		}
	}
	for _, volume := range in.trashed {
		verdict := trash.Decide(trash.Facts{Volume: volume, Namespace: in.namespace, Now: c.Now})
		if c.NoDelete || verdict.State != trash.StateWaiting && verdict.State != trash.StateDue || len(verdict.Marks.Holds) > 0 {
			continue
		}
		if claim := claimThatHad(volume, verdict.Marks.Claim); !in.excludes(claim) {
			all = append(all, sought{claim, verdict.Marks.Deadline})
		}
	}
	return all
}

// claimThatHad returns as much of a volume's last claim as tells it from others.
func claimThatHad(volume *corev1.PersistentVolume, notes trash.ClaimNotes) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Name: notes.Name, UID: notes.UID, Labels: notes.Labels, Annotations: notes.Annotations, CreationTimestamp: metav1.NewTime(notes.Created),
	}}
	if notes.Spec != nil {
		claim.Spec = *notes.Spec
	}
	claim.Spec.VolumeName = volume.Name
	return claim
}

func (c *cluster) count(coverage *Coverage, missing []sought) {
	for _, one := range missing {
		claim := one.claim
		if !one.trashDeadline.IsZero() {
			coverage.TrashDeadline = earliest(coverage.TrashDeadline, one.trashDeadline)
			continue
		}
		coverage.Uncovered.Add(retention.Bytes(claim))
		coverage.UncoveredNames = append(coverage.UncoveredNames, claim.Name)
		coverage.UncoveredSince = earliest(coverage.UncoveredSince, c.hasDataSince(claim))
		// --no-delete does not stop a kube-volume-cleaner that runs beside the controller.
		if status := retention.StatusOf(claim); status.Phase == retention.Waiting && !c.outlives(claim) && (!c.NoDelete || status.Inherited) {
			coverage.RetentionDeadline = earliest(coverage.RetentionDeadline, status.Deadline)
		}
	}
	slices.Sort(coverage.UncoveredNames)
}

// hasDataSince is later than a late-binding claim's creation.
func (c *cluster) hasDataSince(claim *corev1.PersistentVolumeClaim) time.Time {
	if volume := c.volumes[claim.Spec.VolumeName]; volume != nil && claim.CreationTimestamp.Before(&volume.CreationTimestamp) {
		return volume.CreationTimestamp.Time
	}
	return claim.CreationTimestamp.Time
}

func earliest(soFar, other time.Time) time.Time {
	if soFar.IsZero() || other.Before(soFar) {
		return other
	}
	return soFar
}

// reading is one backup's part of a namespace, as it stands now.
type reading struct {
	*cluster
	backup indexedBackup
	part   *part
	byName map[string]entry
}

func (c *cluster) read(backup indexedBackup, had *part) reading {
	r := reading{c, backup, had, make(map[string]entry, len(had.claims))}
	for _, claim := range had.claims {
		r.byName[claim.subject.Value().name] = claim
	}
	return r
}

// find returns the entry that is a claim, and no other of its name.
func (r reading) find(claim *corev1.PersistentVolumeClaim) (entry, bool) {
	found, named := r.byName[claim.Name]
	return found, named && found.archived(r.backup.holdID).Is(claim)
}

func (r reading) hasDataOf(claim *corev1.PersistentVolumeClaim) bool {
	found, has := r.find(claim)
	return has && r.hasData(found)
}

// hasData reports whether a restore gives an entry its data, as check judges that.
func (r reading) hasData(e entry) bool {
	kind, storage, volumeName := e.cover.Value().kind, e.storage(), e.subject.Value().volume
	judged := archive.Entry{Cover: kind, Handle: e.handle, Foreign: storage.Cluster != r.Site.Cluster}
	judged.Held = r.held[heldBy{holds.Handle{Driver: storage.Driver, ID: e.handle}, r.backup.holdID}]
	if judged.Lost() || kind != records.CoverHoldfast && !kind.ByVelero() {
		return false
	}
	if storage.Driver == "" {
		return true
	}
	site := r.Site
	if kind == records.CoverVeleroCSI {
		storage.Cluster = site.Cluster
	}
	if volume := r.volumes[volumeName]; volume != nil {
		site.Volumes = []corev1.PersistentVolume{*volume}
	}
	caveat := site.Judge(r.backup.Backup.Backup, storage, volumeName)
	// A user's snapshot does not name its PersistentVolume, so whether that is held is left to check.
	return caveat.Reason == "" || volumeName == "" && !caveat.Useless
}

// isWhole reports whether the backup is of this namespace, and has all that the namespace had when the backup started.
func (r reading) isWhole(in *scene) bool {
	ofThisNamespace := r.part.namespaceUID == in.namespace.UID || r.part.namespaceUID == "" && !r.backup.started().Before(&in.namespace.CreationTimestamp) && len(in.claims) == 0
	excluded := sets.New[string]()
	for _, claim := range in.claims {
		_, has := r.find(claim)
		ofThisNamespace = ofThisNamespace || has
		switch {
		case in.excludes(claim):
			excluded.Insert(claim.Name)
		case !has && r.shouldHave(claim):
			return false
		}
	}
	lacksData := func(e entry) bool { return !r.hasData(e) }
	lacksClaim := slices.ContainsFunc(r.part.claims, func(e entry) bool { return !excluded.Has(e.subject.Value().name) && lacksData(e) })
	return ofThisNamespace && !r.part.hasGaps && !lacksClaim && !slices.ContainsFunc(r.part.snapshots, lacksData)
}

// shouldHave reports whether a live claim had data when the backup started. No backup can have one that is being deleted.
func (r reading) shouldHave(claim *corev1.PersistentVolumeClaim) bool {
	started := r.backup.started()
	return r.hasDataSince(claim).Before(started.Time) && !claim.DeletionTimestamp.Before(started) && !slices.Contains(r.part.withoutData, claim.UID)
}
