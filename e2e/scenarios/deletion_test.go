package scenarios

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func TestDeletingABackupRemovesItsCutsAndHandsSnapshotsBack(t *testing.T) {
	t.Parallel()
	shop, nightly := shopWithHistory(story.SharedVelero(t))
	kept := shop.Snapshot("kept", "orders", story.Class("lab-retain"))
	before := shop.Content("nightly")
	backup := shop.Backup("--annotations", "velero.io/csi-volumesnapshot-class_"+csidriver.Name+"=lab-retain")
	all := shop.Stored()
	require.Len(t, all, 3)
	require.Equal(t, snapshotv1.VolumeSnapshotContentRetain, shop.Content("nightly").Spec.DeletionPolicy)

	backup.Delete()
	require.ElementsMatch(t, []string{nightly, kept}, shop.Stored(), "a cut goes whatever its class says")
	shop.AwaitContents(2, all...)
	after := shop.Content("nightly")
	require.Equal(t, before.Spec, after.Spec)
	require.Empty(t, after.Labels)
	require.Empty(t, after.Annotations)

	shop.Delete()
	shop.AwaitStored(kept)
}

func TestASnapshotGoesWithTheSecondBackupThatHoldsIt(t *testing.T) {
	t.Parallel()
	shop, nightly := shopWithHistory(story.SharedVelero(t))
	kept := shop.Snapshot("kept", "orders", story.Class("lab-retain"))
	first, second := shop.Backup(), shop.Backup()
	all := shop.Stored()
	shop.Delete()

	first.Delete()
	require.Contains(t, shop.Stored(), nightly)
	require.Len(t, shop.Stored(), 3)
	second.Delete()
	require.Equal(t, []string{kept}, shop.Stored())
	shop.AwaitContents(1, all...)
}

func TestARestoredSnapshotOutlivesItsBackup(t *testing.T) {
	t.Parallel()
	shop, nightly := shopWithHistory(story.SharedVelero(t))
	backup := shop.Backup()
	all := shop.Stored()
	shop.Delete()
	backup.Restore()
	backup.Delete()
	require.Equal(t, []string{nightly}, shop.Stored())
	requireHistory(shop)

	shop.Remove(shop.VolumeSnapshot("nightly"))
	shop.AwaitStored()
	shop.AwaitContents(0, all...)
}

func TestNothingIsLeftAfterTwoRestoresAndTheDeletionOfEverything(t *testing.T) {
	t.Parallel()
	shop, _ := shopWithHistory(story.SharedVelero(t))
	backup := shop.Backup()
	all := shop.Stored()
	for _, space := range []*story.Space{backup.RestoreBeside(shop), backup.RestoreBeside(shop), shop} {
		space.Delete()
	}
	backup.Delete()
	require.Empty(t, shop.Stored())
	shop.AwaitContents(0, all...)
}

func TestACopiedBackupObjectReleasesNothing(t *testing.T) {
	t.Parallel()
	shop, _ := shopWithHistory(story.SharedVelero(t))
	backup := shop.Backup()
	copied := &velerov1.Backup{
		ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: story.Unique("copy"), Annotations: backup.Object().Annotations},
		Spec:       velerov1.BackupSpec{IncludedNamespaces: []string{shop.Name}, IncludedResources: []string{"persistentvolumes"}, IncludeClusterResources: ptr.To(true)},
	}
	shop.Create(copied)
	(&story.Backup{Velero: shop.Velero, Name: copied.Name}).Await().Delete()
	shop.Delete()
	backup.Restore()
	requireHistory(shop)
}

func TestLostContentsAreRebuiltFromTheRecord(t *testing.T) {
	t.Parallel()
	shop, nightly := shopWithHistory(story.SharedVelero(t))
	backup, other := shop.Backup(), shop.Backup()
	shop.Delete()
	shop.AwaitContents(3, shop.Stored()...)
	for _, content := range shop.Contents(shop.Stored()...) {
		shop.Remove(&content)
	}
	backup.Restore()
	requireHistory(shop)

	shop.Delete()
	backup.Delete()
	require.Len(t, shop.Stored(), 2, "the other backup's hold was lost, and its snapshots are kept all the same")
	other.Delete()
	require.Equal(t, []string{nightly}, shop.Stored())
}

func TestANotedRetainKeepsAHeldSnapshot(t *testing.T) {
	t.Parallel()
	shop, nightly := shopWithHistory(story.SharedVelero(t))
	backup := shop.Backup()
	shop.Must("kubectl", "annotate", "vsc", shop.Content("nightly").Name, "--overwrite", "holdfast.dev/noted-policy=Retain")
	shop.Delete()
	backup.Delete()
	require.Equal(t, []string{nightly}, shop.Stored())
}
