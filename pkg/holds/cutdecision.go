package holds

import (
	"regexp"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// CutPrefix starts the name of the VolumeSnapshot with which a backup cuts a claim.
const CutPrefix = "holdfast-cut-"

const (
	// snapshotGrace is how long the snapshot controller gets to let a deleted VolumeSnapshot go.
	snapshotGrace = 10 * time.Second
	// nudgeEvery keeps a driver that refuses a deletion from being asked without a pause.
	nudgeEvery = 10 * time.Second
)

// CutGenerateName returns the generateName of a backup's cuts. The name ends up in the content's
// volumeSnapshotRef, which nobody can change, and so proves for which backup the snapshot was made.
func CutGenerateName(id string) string { return CutPrefix + id + "-" }

var cutName = regexp.MustCompile(`^` + CutPrefix + `([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})-[0-9a-z]+$`)

// IsCutName reports whether a VolumeSnapshot or a VolumeGroupSnapshot has the name of a cut.
func IsCutName(name string) bool { return idInCutName(name) != "" }

func idInCutName(name string) string {
	if match := cutName.FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return ""
}

// contentWasCutFor is the trust boundary between cuts and users' snapshots. It returns the hold id that a content
// was made under, or "". A tenant gets one only by making a new snapshot of their own claim under a cut's name.
func contentWasCutFor(content *Content) string {
	if content.Spec.Source.VolumeHandle == nil {
		return ""
	}
	if GroupOf(content) != "" {
		// The snapshot controller chooses a member's name, so HoldCut leaves a label in its place.
		return content.Labels[keys.CutFor]
	}
	return idInCutName(content.Spec.VolumeSnapshotRef.Name)
}

// CutFor returns the hold id of the backup that is cutting, or stopped while cutting, with this snapshot.
// The cuts of earlier releases have the id only in a label, which a tenant can write.
func CutFor(snapshot *Snapshot) string {
	if !strings.HasPrefix(snapshot.Name, CutPrefix) || snapshot.Spec.Source.PersistentVolumeClaimName == nil {
		return ""
	}
	if id := idInCutName(snapshot.Name); id != "" {
		return id
	}
	return snapshot.Labels[keys.CutFor]
}

// backupState is what is known of the backup that a cut was made for.
type backupState int

const (
	// backupMayRun may be waiting for the cut.
	backupMayRun backupState = iota
	// backupMayRestore has ended, and may have the cut in its records.
	backupMayRestore
	// backupGaveUp has failed, is being deleted, or has said that it does not want the cut.
	backupGaveUp
)

// cutObjects is what exists of one cut. Either object may be nil.
type cutObjects struct {
	snapshot *Snapshot
	content  *Content
	// sharesHandle says that another content names the same snapshot in storage.
	sharesHandle bool
}

// cutAction is the next thing to do with a cut. Only destroyCut and nudgeSidecar are meant to reach storage.
type cutAction string

const (
	leaveCut cutAction = "leave"
	// deleteSnapshotOnly leaves storage to the content's own policy.
	deleteSnapshotOnly cutAction = "delete its VolumeSnapshot"
	// detachCut makes the content Retain and deletes the VolumeSnapshot. With policy Delete, the
	// VolumeSnapshot would stay until storage had finished, and keep its namespace from being deleted.
	detachCut cutAction = "delete its VolumeSnapshot first"
	// awaitSnapshot waits for the VolumeSnapshot of a detached cut to go.
	awaitSnapshot cutAction = "wait"
	// destroyCut sets policy Delete, and deletes both objects.
	destroyCut cutAction = "delete it from storage"
	// nudgeSidecar changes an annotation. The driver's sidecar does not look at a deleted
	// content again when it has finished creating it, until its resync after 15 minutes.
	nudgeSidecar cutAction = "remind the driver to delete it"
)

// decideCut says what to do next with a cut that may have been left behind, and why.
func decideCut(cut cutObjects, backup backupState, now time.Time) (cutAction, string) {
	content := cut.content
	snapshotLive := cut.snapshot != nil && cut.snapshot.DeletionTimestamp == nil
	nameProvesIt := content != nil && contentWasCutFor(content) != ""
	switch {
	case content != nil && len(On(content)) > 0:
		isCut := nameProvesIt || RoleOf(content) == RoleCut
		if isCut && snapshotLive && backup != backupMayRun && content.Spec.DeletionPolicy == Retain && content.DeletionTimestamp == nil {
			return deleteSnapshotOnly, "its backup has ended, and holds the content"
		}
		return leaveCut, "a backup holds it"
	case cut.sharesHandle:
		return leaveCut, "another VolumeSnapshotContent has the same snapshot"
	case nameProvesIt && !snapshotLive && content.DeletionTimestamp != nil && content.Spec.DeletionPolicy == Delete:
		if nudgeIsDue(content, now) {
			return nudgeSidecar, "it was deleted, and is still there"
		}
		return leaveCut, "the driver is deleting it"
	case backup == backupMayRun:
		return leaveCut, "its backup may still be running"
	case content != nil && Tracked(content):
		return leaveCut, "it is judged with the other contents of its snapshot"
	case content != nil && metav1.HasAnnotation(content.ObjectMeta, keys.Kept):
		return leaveCut, "somebody asked to keep it"
	case !nameProvesIt && snapshotLive:
		return deleteSnapshotOnly, unrecorded
	case !nameProvesIt:
		return leaveCut, "its VolumeSnapshot is being deleted"
	}
	return decideUnheldCut(cut, backup, now)
}

const unrecorded = "its backup stopped before it recorded this snapshot"

// decideUnheldCut is for a content that has no marks, and whose name proves that it is a cut.
func decideUnheldCut(cut cutObjects, backup backupState, now time.Time) (cutAction, string) {
	snapshot, content := cut.snapshot, cut.content
	staying := content.DeletionTimestamp == nil
	stillCutting := staying && !statusHasHandle(content)
	switch {
	case stillCutting && snapshot != nil && snapshot.DeletionTimestamp == nil:
		return detachCut, unrecorded
	case stillCutting && snapshot != nil && now.Sub(snapshot.DeletionTimestamp.Time) < snapshotGrace:
		return awaitSnapshot, "its VolumeSnapshot is being deleted"
	case backup == backupMayRestore && snapshot == nil && staying && !stillCutting && content.Spec.DeletionPolicy == Retain:
		return leaveCut, "it looks like a recorded snapshot that lost its marks, so it goes with its backup"
	}
	return destroyCut, unrecorded
}

func nudgeIsDue(content *Content, now time.Time) bool {
	if !metav1.HasAnnotation(content.ObjectMeta, beingDeletedKey) {
		// The sidecar has overwritten the annotation without which it never deletes.
		return true
	}
	if BeingCreated(content) {
		return false
	}
	if Tracked(content) && now.Sub(content.DeletionTimestamp.Time) < nudgeEvery {
		// This is how every cut ends, and the sidecar has only just been told.
		return false
	}
	last, err := time.Parse(time.RFC3339, content.Annotations[keys.Nudged])
	return err != nil || now.Sub(last) >= nudgeEvery
}
