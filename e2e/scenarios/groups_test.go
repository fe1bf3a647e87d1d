package scenarios

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// withGroupedClaims gives a namespace the claims data and wal, in Velero's group db.
func withGroupedClaims(shop *story.Space, day string) *story.Space {
	shop.NewClaim("data", story.InGroup("db")).Write("data of " + day)
	shop.NewClaim("wal", story.InGroup("db")).Write("wal of " + day)
	return shop
}

// awaitGroupsGone waits until storage has no snapshot of a namespace, and the cluster no content for those that it had.
func awaitGroupsGone(shop *story.Space, groups, members []string) {
	shop.AwaitStoredGroups()
	shop.AwaitStored()
	shop.AwaitContents(0, members...)
	story.Eventually(shop.T, func(t require.TestingT) { require.Empty(t, shop.GroupContents(groups...)) })
}

func TestClaimsThatShareTheLabelAreCutAtOneInstantBetweenTheirPodsHooks(t *testing.T) {
	t.Parallel()
	shop := withGroupedClaims(story.Namespace(t), "monday")
	shop.NewClaim("uploads").Write("monday")
	for _, claim := range []string{"data", "wal"} {
		file := shop.Claim(claim).File()
		pod := shop.Pod("with-"+claim, claim)
		pod.Spec.NodeName = shop.NodeThatExecutes(func(command []string) error { return os.WriteFile(file, []byte(command[0]), 0o644) })
		pod.Annotations = map[string]string{"pre.hook.backup.velero.io/command": "frozen", "post.hook.backup.velero.io/command": "thawed"}
		shop.Create(pod)
		// Velero joins a claim only to the pods that run.
		pod.Status.Phase = corev1.PodRunning
		require.NoError(t, shop.Client.Status().Update(t.Context(), pod))
	}
	shop.Faults(csidriver.Faults{Writer: true})
	backup := shop.Backup()
	shop.Faults(csidriver.Faults{})
	groups, members := shop.StoredGroups(), shop.Stored()
	require.Len(t, groups, 1)
	require.Len(t, members, 3)
	require.Empty(t, shop.GroupSnapshots())
	require.Empty(t, shop.Snapshots())

	twin := backup.RestoreBeside(shop, "--exclude-resources", "pods")
	require.Equal(t, twin.Claim("data").Counter(), twin.Claim("wal").Counter())
	require.NotEqual(t, twin.Claim("data").Counter(), twin.Claim("uploads").Counter(), "the writer runs between two cuts")
	for _, claim := range []string{"data", "wal"} {
		require.Equal(t, "thawed", shop.Claim(claim).Read())
		require.Equal(t, "frozen", twin.Claim(claim).Read())
	}

	backup.Delete()
	awaitGroupsGone(shop, groups, members)
}

func TestClaimsThatCannotBeAGroupAreCutSinglyAndNamed(t *testing.T) {
	t.Parallel()
	shop := withGroupedClaims(story.Namespace(t), "monday")
	// The driver refuses the group, and takes each claim by itself.
	shop.Faults(csidriver.Faults{CutGroup: csidriver.Fault{Error: "no groups in this pool", Code: "Unimplemented"}})
	for _, claim := range []string{"cache", "index", "spare"} {
		shop.NewClaim(claim, story.InGroup("search")).Write("monday")
	}
	shop.Patch(shop.Claim("spare").Object(), `{"metadata":{"labels":{"velero.io/exclude-from-backup":"true"}}}`)

	backup := shop.StartBackup().Await()
	require.Equal(t, velerov1.BackupPhaseCompleted, backup.Object().Status.Phase)
	require.Equal(t, 2, backup.Object().Status.Warnings)
	described := backup.Describe()
	require.Contains(t, described, shop.Name+"/data, "+shop.Name+"/wal are snapshotted one by one, and are not from one instant")
	require.Contains(t, described, "no groups in this pool")
	require.Contains(t, described, "spare has their label, and is left out of this backup")
	require.Empty(t, shop.StoredGroups())
	require.Len(t, shop.Stored(), 4)
	story.Eventually(t, func(t require.TestingT) { require.Empty(t, shop.GroupSnapshots()) })
	require.Equal(t, "wal of monday", backup.RestoreBeside(shop).Claim("wal").Read())
}

func TestAGroupThatIsStillUploadingOutlivesItsNamespaceOnceReady(t *testing.T) {
	t.Parallel()
	shop := withGroupedClaims(story.Namespace(t), "monday")
	shop.Faults(csidriver.Faults{NotReady: true})
	backup := shop.StartBackup().AwaitPhase(velerov1.BackupPhaseWaitingForPluginOperations)
	shop.Claim("wal").Write("tuesday")
	shop.Faults(csidriver.Faults{})
	backup.Await().Clean()
	require.Empty(t, shop.GroupSnapshots())
	groups, members := shop.StoredGroups(), shop.Stored()

	shop.Delete()
	backup.Restore()
	require.Equal(t, "wal of monday", shop.Claim("wal").Read())
	backup.Delete()
	awaitGroupsGone(shop, groups, members)
}

func TestAUsersGroupSnapshotComesBackUnderItsNameWithItsBytes(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	tier := map[string]string{"tier": "db"}
	shop.NewClaim("data", story.Labels(tier)).Write("data of monday")
	shop.NewClaim("wal", story.Labels(tier)).Write("wal of monday")
	monday := shop.GroupSnapshot("monday", tier, story.Labels(map[string]string{"keep": "yes"}))
	handle, handles, members := monday.Handle(), monday.MemberHandles(), monday.Members()
	shop.Claim("data").Write("data of tuesday")
	backup := shop.Backup()
	// The members have no labels of their own.
	narrow := shop.Backup("--selector", "keep=yes")

	shop.Delete()
	require.Equal(t, []string{handle}, shop.StoredGroups(), "it outlives its namespace")
	backup.Restore()
	require.Equal(t, handle, monday.Handle())
	require.Equal(t, []string{handle}, shop.StoredGroups(), "no group is taken again")
	require.JSONEq(t, `{"selector":{"matchLabels":{"tier":"db"}}}`, monday.Object().Annotations["holdfast.dev/original-source"])
	require.Equal(t, "data of tuesday", shop.Claim("data").Read())
	require.Equal(t, "data of monday", shop.Clone(members["data"]).Read())

	twin := narrow.RestoreBeside(shop)
	backup.Delete()
	narrow.Delete()
	shop.Delete()
	require.Equal(t, "wal of monday", twin.Clone(members["wal"]).Read(), "the copy in another namespace still needs the group")

	twin.Must("holdfast", "snapshots", "release", "-n", twin.Name, "--yes")
	require.EqualValues(t, "Delete", twin.Group("monday").Content().Spec.DeletionPolicy, "its last user has it back")
	twin.Delete()
	awaitGroupsGone(shop, []string{handle}, handles)
}

// requireGroupsInASecondCluster restores a backup's own group and a user's where no content of either exists.
func requireGroupsInASecondCluster(t *testing.T, first, second *story.Velero) {
	shop := withGroupedClaims(first.NewNamespace(), "monday")
	monday := shop.GroupSnapshot("monday", story.GroupLabels("db"))
	shop.Claim("data").Write("data of tuesday")
	backup, neverRestored := shop.Backup(), shop.Backup()
	require.Len(t, shop.StoredGroups(), 3)

	synced, there := second.Synced(backup), second.Space(shop.Name)
	synced.Restore()
	require.Equal(t, "data of tuesday", there.Claim("data").Read())
	require.Equal(t, monday.Handle(), there.Group("monday").Handle())
	require.Equal(t, "data of monday", there.Clone(monday.Members()["data"]).Read())

	there.Delete()
	second.Synced(neverRestored).Delete()
	synced.Delete()
	require.Equal(t, []string{monday.Handle()}, shop.StoredGroups(), "the cuts go with their backups, and the first cluster's own group stays")
}
