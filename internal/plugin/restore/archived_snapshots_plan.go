package restore

import (
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"github.com/vmware-tanzu/velero/pkg/label"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// snapshotMaker is who made a VolumeSnapshot that Velero has archived.
type snapshotMaker int

const (
	madeByUser snapshotMaker = iota
	// madeByVelero may be a claim's only data.
	madeByVelero
	// madeForWork was Holdfast's or CDI's, for a job that is long over.
	madeForWork
)

// archivedSnapshotFacts is all that is known of a VolumeSnapshot in a backup's tarball.
type archivedSnapshotFacts struct {
	maker    snapshotMaker
	wasReady bool
	// pluginRan says that Holdfast took part in the backup.
	pluginRan bool
	// handsOff says that an override kept Holdfast away from it, at the backup or now.
	handsOff bool
	// wanted says that the Restore asks for it.
	wanted bool
	// wouldBeCutAnew says that it still has a claim as its source after Velero's own actions.
	wouldBeCutAnew bool
}

func describeArchivedSnapshot(archived *holds.Snapshot, backup string) archivedSnapshotFacts {
	facts := archivedSnapshotFacts{wasReady: snapshots.Ready(archived)}
	switch {
	case holds.CutFor(archived) != "", snapshots.IsMemberOfCut(archived), strings.HasPrefix(archived.Name, snapshots.WorkingPrefix), datavolumes.Working(kube.SnapshotKind.Kind, archived):
		facts.maker = madeForWork
	// Velero itself goes by the label alone.
	case snapshots.MadeForBackup(archived), archived.Labels[velerov1.BackupNameLabel] == label.GetValidName(backup):
		facts.maker = madeByVelero
	}
	return facts
}

func (f archivedSnapshotFacts) isLeftToVelero() bool {
	if f.maker != madeByUser {
		return f.maker == madeByVelero
	}
	return f.handsOff || f.wanted && !f.pluginRan && !f.wouldBeCutAnew
}

// recorded reports whether the carrier should have a record that this restore wants.
func (f archivedSnapshotFacts) recorded() bool {
	return f.maker == madeByUser && f.wanted && f.pluginRan
}

// whyMissing is "" unless a snapshot that is not left to Velero should exist by now, and does not.
func (f archivedSnapshotFacts) whyMissing(exists, carrierKeptOut bool) string {
	switch {
	case exists || f.maker != madeByUser || !f.wanted || !f.wasReady:
		return ""
	case !f.pluginRan:
		return "the backup was taken without Holdfast, and Velero would take a new snapshot under the old name. " +
			"If the old one is still in storage, holdfast snapshots list shows it"
	case carrierKeptOut:
		return carrierKeptOutCause
	}
	return "the backup has no record of it that could be used, and Velero's own copy would not have its data. See the other errors of this restore, and of the backup"
}

// whyVelerosContentMayGo returns the reason to delete a content that Velero made in a restore for a VolumeSnapshot that it will not create, or "".
// With policy Retain, storage stays as it is.
func whyVelerosContentMayGo(content *holds.Content, restore string, snapshot types.NamespacedName) string {
	ref := content.Spec.VolumeSnapshotRef
	madeForIt := content.Labels[velerov1.RestoreNameLabel] == label.GetValidName(restore) && ref.Namespace == snapshot.Namespace && ref.Name == snapshot.Name
	if !madeForIt || ref.UID != "" || content.Spec.DeletionPolicy != holds.Retain || len(holds.On(content)) > 0 {
		return ""
	}
	return "Velero made it for a VolumeSnapshot that Holdfast restores in its place"
}

// whyContentIsLeftOut takes a content as it was archived, and as Velero's own actions left it. It returns "" for one to restore.
func whyContentIsLeftOut(archived, planned *holds.Content, backup string) string {
	switch {
	case archived.Labels[velerov1.BackupNameLabel] == label.GetValidName(backup):
		return ""
	case holds.Tracked(archived):
		return "its holds are those of another time, and a snapshot that comes back gets a new content"
	case planned.Spec.VolumeSnapshotRef.UID != "":
		return "it can never bind again, and Kubernetes could delete it with its snapshot in storage"
	}
	return ""
}
