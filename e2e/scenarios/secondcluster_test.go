package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func TestASecondClusterRestoresAndDeletesTheBackup(t *testing.T) {
	t.Parallel()
	shop, nightly := shopWithHistory(story.Shared(t).NewVelero(lab.VeleroOptions{}))
	shop.NewClaim("ledger", story.Class("lab-retain")).Write("as backed up")
	backup := shop.Backup()
	shop.Claim("ledger").Write("production moved on")
	neverRestored := shop.Backup()
	stored := shop.Stored()
	require.Len(t, stored, 5)

	second := story.NewCluster(t).NewVelero(lab.VeleroOptions{Prefix: shop.Velero.Install.Options.Prefix})
	synced, there := second.Synced(backup), second.Space(shop.Name)
	for range 2 {
		synced.Restore()
		requireHistory(there)
		require.Equal(t, "as backed up", there.Claim("ledger").Read())
		require.NotEqual(t, shop.Claim("ledger").File(), there.Claim("ledger").File(), "it does not share production's disk")

		again := there.StartBackup("--snapshot-volumes=false").Await()
		require.Contains(t, again.Describe(), "VolumeSnapshot "+shop.Name+"/nightly was restored from another cluster")
		again.Delete()
		there.Delete()
		require.ElementsMatch(t, stored, shop.Stored(), "losing the namespace there destroys nothing")
	}

	standby := shop.Velero.NewNamespace()
	standby.NewClaim("waiting", story.Class(standby.StorageClass(storagev1.VolumeBindingWaitForFirstConsumer))).Schedule().Write("monday")
	lender := standby.Backup()
	standby.Delete()
	lender.Restore()
	borrower := standby.Backup()
	second.Synced(borrower)
	second.Synced(lender).Delete()
	standby.Delete()
	borrower.Restore()
	require.Equal(t, "monday", standby.Claim("waiting").Schedule().Read(), "a backup of a claim that had not bound needs the earlier backup's snapshot")

	second.Synced(neverRestored).Delete()
	require.Len(t, shop.Stored(), 3)
	synced.Delete()
	require.Equal(t, []string{nightly}, shop.Stored(), "the cuts go with their backups, and the first cluster's own snapshot stays")
	require.Equal(t, "monday", shop.Clone("nightly").Read())

	requireGroupsInASecondCluster(t, shop.Velero, second)
}
