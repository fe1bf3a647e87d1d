package rollback

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/recovery"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/volumes"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// source is one moment that claims can go back to: a backup, some snapshots, or some volumes in the trash.
type source struct {
	// offers are by the names of claims.
	offers map[string]offer
	// absent says why a claim has no offer.
	absent string
	// backup is set if the source is one.
	backup   *points.Backup
	warnings []string
}

// offer is what a source has for one claim: a snapshot, a volume, a claim that Velero must restore, or the reason why it has none.
type offer struct {
	origin   swap.Origin
	snapshot *swap.Snapshot
	volume   *corev1.PersistentVolume
	staged   *archive.Claim
	// backup is set if the source is one.
	backup *points.Backup
	// manifest is the claim as it was, if that is known.
	manifest *corev1.PersistentVolumeClaim

	lacking string
	// optional says that nothing went wrong: the source was not meant to have the claim's data.
	optional bool
}

// volumeMode is "" if it is not known.
func (o offer) volumeMode() corev1.PersistentVolumeMode {
	switch {
	case o.volume != nil:
		return ptr.Deref(o.volume.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	case o.staged != nil:
		return ptr.Deref(o.staged.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	}
	return o.snapshot.Storage.VolumeMode
}

// fixedSize is nil for a snapshot, whose new volume is as large as the claim has become.
func (o offer) fixedSize() *resource.Quantity {
	switch {
	case o.volume != nil:
		return o.volume.Spec.Capacity.Storage()
	case o.staged != nil:
		return o.staged.Spec.Resources.Requests.Storage()
	}
	return nil
}

func (s source) offerFor(claim string) offer {
	if found, has := s.offers[claim]; has {
		return found
	}
	return offer{lacking: s.absent}
}

func fromBackup(backup *points.Backup, before time.Time) source {
	title := "backup " + backup.Name
	s := source{offers: map[string]offer{}, absent: title + " does not have it", backup: backup}
	for i, archived := range backup.Contents.Claims {
		record, entry := archived.Cover(), backup.Entries[i]
		one := offer{origin: swap.Origin{Source: string(points.FromBackup), Name: backup.Name, Time: backup.Taken()}, backup: backup, manifest: archived.PersistentVolumeClaim}
		switch {
		case swap.IsTemporary(archived.Name):
			continue
		case !backup.NeedsData(i):
			one.lacking, one.optional = "it had no data of its own at the time of "+title, true
		case !backup.HasData(i):
			one.lacking = title + " has no data for it: " + cmp.Or(entry.Reason, "nothing holds its snapshot any more")
			one.optional = !entry.Lost()
		case record.Storage == nil && !recovery.CanStage(record.Cover):
			one.lacking = fmt.Sprintf("only a Velero restore can read its data in %s (%s). For a copy in another namespace, run: holdfast recover %s --from-backup %s --to-namespace NEW",
				title, record.Cover, archived.Namespace, backup.Name)
		case !before.IsZero() && !takenBy(backup, record.Storage).Before(before):
			one.lacking = fmt.Sprintf("%s started in time, but may have what was written to it until %s", title, points.FormatTime(takenBy(backup, record.Storage)))
		case record.Storage == nil:
			one.staged = &archived
		default:
			one.snapshot = &swap.Snapshot{Storage: *record.Storage, Backup: backup.Backup, Volume: record.Volume}
		}
		s.offers[archived.Name] = one
	}
	return s
}

// takenBy is the latest time of which a backup's snapshot can be. A long backup reaches its last claim well after its start.
func takenBy(backup *points.Backup, storage *records.Storage) time.Time {
	switch {
	case storage != nil && !storage.Created.IsZero():
		return storage.Created
	case backup.Status.CompletionTimestamp != nil:
		return backup.Status.CompletionTimestamp.Time
	}
	return backup.Taken()
}

// userSnapshot is a VolumeSnapshot that a request names. content is nil until storage has taken it.
type userSnapshot struct {
	*holds.Snapshot
	content *holds.Content
}

func (f facts) fromSnapshots() (source, error) {
	s := source{offers: map[string]offer{}, absent: "--from-snapshot names no snapshot of it"}
	var times []time.Time
	for _, snapshot := range f.snapshots {
		claim := points.ClaimOf(snapshot.Snapshot)
		if len(f.snapshots) == 1 && len(f.Claims) == 1 {
			if claim != "" && claim != f.Claims[0] {
				s.warnings = append(s.warnings, fmt.Sprintf("VolumeSnapshot %s was taken of PVC %s, and not of %s.", snapshot.Name, claim, f.Claims[0]))
			}
			claim = f.Claims[0]
		}
		if claim == "" {
			return s, fmt.Errorf("nothing says which PVC VolumeSnapshot %s was taken of. Name that one PVC, and this one snapshot", snapshot.Name)
		}
		if other, taken := s.offers[claim]; taken {
			return s, fmt.Errorf("VolumeSnapshots %s and %s are both of PVC %s. Name one", other.origin.Name, snapshot.Name, claim)
		}
		one := offer{origin: swap.Origin{Source: string(points.FromUsersSnapshot), Name: snapshot.Name}}
		if snapshot.content == nil || !snapshots.Ready(snapshot.Snapshot) || snapshot.DeletionTimestamp != nil {
			one.lacking = "VolumeSnapshot " + snapshot.Name + " is not ready, or is being deleted"
		} else {
			one.snapshot = &swap.Snapshot{Name: snapshot.Name, Storage: holds.Describe(snapshot.content, "")}
			one.origin.Time = cmp.Or(one.snapshot.Storage.Created, snapshot.CreationTimestamp.Time)
			times = append(times, one.origin.Time)
		}
		s.offers[claim] = one
	}
	if len(times) > 1 && !f.snapshotsAreOneGroup() {
		spread := slices.MaxFunc(times, time.Time.Compare).Sub(slices.MinFunc(times, time.Time.Compare))
		s.warnings = append(s.warnings, fmt.Sprintf("The snapshots were taken up to %s apart. They fit together only if nothing wrote meanwhile.", spread.Round(time.Millisecond)))
	}
	return s, nil
}

// snapshotsAreOneGroup goes by the contents, which a tenant cannot write.
func (f facts) snapshotsAreOneGroup() bool {
	groupOf := func(snapshot userSnapshot) string {
		if snapshot.content == nil {
			return ""
		}
		return holds.GroupOf(snapshot.content)
	}
	first := groupOf(f.snapshots[0])
	return first != "" && !slices.ContainsFunc(f.snapshots, func(snapshot userSnapshot) bool { return groupOf(snapshot) != first })
}

func (f facts) fromVolumes() (source, error) {
	s := source{offers: map[string]offer{}, absent: "--from-volume names no volume of it"}
	for _, name := range sorted(f.Volumes) {
		volume := f.volume(name)
		if volume == nil || !trash.InTrash(volume) || volume.Spec.ClaimRef.Namespace != f.Namespace {
			return s, fmt.Errorf("the trash of namespace %s has no PersistentVolume %s. See: holdfast points %[1]s", f.Namespace, name)
		}
		claim := volume.Spec.ClaimRef.Name
		if other, taken := s.offers[claim]; taken {
			return s, fmt.Errorf("PersistentVolumes %s and %s are both of PVC %s. Name one", other.origin.Name, name, claim)
		}
		if marks, _ := trash.Read(volume); marks != nil && marks.Namespace.UID != "" && marks.Namespace.UID != f.namespace.UID {
			s.warnings = append(s.warnings, fmt.Sprintf("PersistentVolume %s is from an earlier namespace %s. Whoever has that name now gets its data.", name, f.Namespace))
		}
		s.offers[claim] = volumeOffer(volume)
	}
	return s, nil
}

func volumeOffer(volume *corev1.PersistentVolume) offer {
	return offer{origin: swap.Origin{Source: string(points.FromTrash), Name: volume.Name, Time: trash.DeletedAt(volume)}, volume: volume}
}

// fromHistory offers what was replaced together with the named claims' volumes or, without names, by the namespace's last swap.
// It never takes another volume for one that has been purged: that would be of another moment.
func (f facts) fromHistory() source {
	s := source{offers: map[string]offer{}, absent: "no rollback or recovery has replaced its volume"}
	histories := map[string]swap.History{}
	for name, claim := range f.live {
		if history, found := swap.ReadHistory(f.volumeOf(claim)); found && history.Replaced != "" {
			histories[name] = history
		}
	}
	var swaps []time.Time
	for _, name := range f.Claims {
		swaps = append(swaps, histories[name].Began)
	}
	if len(f.Claims) == 0 && len(histories) > 0 {
		last := slices.MaxFunc(slices.Collect(maps.Values(histories)), func(a, b swap.History) int { return a.Began.Compare(b.Began) })
		swaps = append(swaps, last.Began)
	}
	for name, history := range histories {
		earlier := f.volume(history.Replaced)
		switch {
		case !slices.ContainsFunc(swaps, history.Began.Equal):
		case earlier == nil || !trash.InTrash(earlier) || !volumes.NamesClaim(earlier, f.live[name]):
			s.offers[name] = offer{lacking: "its earlier PersistentVolume " + history.Replaced + " is no longer in the trash"}
		default:
			s.offers[name] = volumeOffer(earlier)
		}
	}
	return s
}
