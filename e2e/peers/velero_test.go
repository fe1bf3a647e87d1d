//go:build peers

package peers

import (
	"strings"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

var onLab = story.Class("lab")

func TestOnVelero114(t *testing.T) {
	t.Parallel()
	cluster := story.NewClusterOfOldVelero(t)
	run := func(name string, options lab.VeleroOptions, test func(*testing.T, *story.Space)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, shopWithHistory((&story.Cluster{Cluster: cluster.Cluster, T: t}).NewOldVelero(options), onLab))
		})
	}
	run("restore", lab.VeleroOptions{}, restoresThereAndOnTheNewVelero)
	run("restore with EnableCSI", lab.VeleroOptions{EnableCSI: true}, restoresThereAndOnTheNewVelero)
	run("filters", lab.VeleroOptions{}, filtersCostNoSnapshotSilently)
	run("a running VM", lab.VeleroOptions{}, aHotpluggedDiskIsNamed)
	run("owners", lab.VeleroOptions{}, childrenGetTheirOwnerBack)
	run("drill", lab.VeleroOptions{}, aDrillKeepsAwayFromProduction)
	run("drill without the plugin", lab.VeleroOptions{WithoutPlugin: true}, aDrillWithoutAGuardRestoresNothing)
	run("recover and rollback with EnableCSI", lab.VeleroOptions{EnableCSI: true}, recoverAndRollbackRestoreOnlyTheNamedClaim)
}

func restoresThereAndOnTheNewVelero(t *testing.T, shop *story.Space) {
	nightly := *shop.Content("nightly").Status.SnapshotHandle
	backup := shop.Backup()
	stored := shop.Stored()
	require.Len(t, stored, 2)
	requireHistory := func(shop *story.Space) {
		require.Equal(t, "tuesday", shop.Claim("orders").Read())
		require.Equal(t, "monday", shop.Clone("nightly").Read())
		require.ElementsMatch(t, stored, shop.Stored(), "a restore takes no snapshot")
		require.NotContains(t, shop.Claim("orders").Object().Annotations, velerov1.MustIncludeAdditionalItemRestoreAnnotation)
		requireNoCopyByVelero(shop, nightly)
	}
	shop.Delete()
	backup.Restore()
	requireHistory(shop)
	checked := holdfast(shop, 1, "check", shop.Name) // The clone has no backup.
	require.Contains(t, checked, "On Velero v1.14.0")
	require.NotContains(t, checked, "velero-orders", "Velero's own snapshot is not the user's")

	old := shop.Velero.Install.Options
	newer := story.Shared(t).NewVelero(lab.VeleroOptions{Prefix: old.Prefix, EnableCSI: old.EnableCSI, Args: []string{"--backup-sync-period=2s"}})
	newer.Synced(backup).Restore()
	there := newer.Space(shop.Name)
	requireHistory(there)

	there.StartDelete()
	shop.Delete()
	backup.Delete()
	requireEmptyStorage(shop)
}

// requireNoCopyByVelero fails for the copy that Velero makes of a snapshot with EnableCSI, and for a content that waits for one.
func requireNoCopyByVelero(shop *story.Space, handle string) {
	shop.T.Helper()
	story.Eventually(shop.T, func(t require.TestingT) {
		for _, content := range shop.Contents(handle) {
			require.NotContains(t, content.Labels, velerov1.RestoreNameLabel, content.Name)
		}
	})
	var all snapshotv1.VolumeSnapshotList
	shop.List(&all)
	for _, snapshot := range all.Items {
		if snapshot.Name != "nightly" {
			require.NotEqual(shop.T, handle, snapshot.Annotations[velerov1.VolumeSnapshotHandleAnnotation], snapshot.Name)
		}
	}
}

func filtersCostNoSnapshotSilently(t *testing.T, shop *story.Space) {
	neighbour := shop.Velero.NewNamespace()
	neighbour.NewClaim("orders").Volume()
	shop.Patch(shop.VolumeSnapshot("nightly"), `{"metadata":{"labels":{"keep":"yes"}}}`)
	backup := shop.Backup()
	shop.Backup("--include-cluster-scoped-resources=persistentvolumes")
	require.Empty(t, neighbour.Stored(), "a volume that is in the backup without its claim gets no snapshot")

	twin := shop.Velero.Space(story.Unique("twin"))
	failed := backup.FailToRestore("--include-resources=pvc,volumesnapshots", "--namespace-mappings="+shop.Name+":"+twin.Name)
	require.Contains(t, failed, "VolumeSnapshot "+twin.Name+"/nightly was not restored")
	require.Contains(t, failed, "Restore again with configmaps too")
	require.Equal(t, "tuesday", twin.Claim("orders").Read())
	require.NotContains(t, twin.Snapshots(), "nightly")

	require.Equal(t, "monday", backup.RestoreBeside(shop, "--selector=keep=yes").Clone("nightly").Read())
}

// Without item blocks, Velero comes to the pod of a hotplugged disk outside the launcher's hooks.
func aHotpluggedDiskIsNamed(t *testing.T, shop *story.Space) {
	shop.RunMachine("db")
	backup := shop.StartBackup().Await()
	require.Equal(t, velerov1.BackupPhaseCompleted, backup.Status.Phase)
	require.Equal(t, 1, backup.Status.Warnings, backup.Describe())
	require.Contains(t, backup.Describe(), shop.Name+"/db-data, a disk of VM db, is hotplugged")

	twin := backup.RestoreBeside(shop)
	require.Equal(t, "frozen", twin.Claim("db-root").Read())
	require.Equal(t, "thawed", twin.Claim("db-data").Read())
	require.Empty(t, twin.Must("kubectl", "-n", twin.Name, "get", "pods,virtualmachineinstances", "-o", "name"))
}

func aDrillKeepsAwayFromProduction(t *testing.T, shop *story.Space) {
	shop.NewClaim("waiting", story.Class("no-such-class"))
	created := watchClaimsOfDrills(shop)
	require.Contains(t, holdfast(shop, 0, "drill", shop.Name, "-o", "json"), `"passed"`)
	require.Equal(t, []string{"orders"}, created(), "a claim without data is never restored")
}

func aDrillWithoutAGuardRestoresNothing(t *testing.T, shop *story.Space) {
	backup := shop.Backup()
	said := shop.Try("", "holdfast", "drill", shop.Name, "--from-backup", backup.Name, "--velero-namespace", shop.Velero.Install.Namespace)
	require.NotZero(t, said.Code)
	require.Contains(t, said.Stdout+said.Stderr, "Velero v1.14.0 or its Restore CRD is older than 1.18.3")
	require.NotContains(t, shop.Velero.CLI("restore", "get"), "holdfast-drill")

	// Velero has archived the snapshot by itself, and would take it anew.
	shop.Delete()
	shop.Velero.Install.Options.WithoutPlugin = false
	require.NoError(t, shop.Velero.Install.SwapPlugin(""))
	t.Cleanup(shop.Velero.Install.Server.Kill)
	require.Contains(t, backup.FailToRestore(), "Velero would take a new snapshot under the old name")
	require.Empty(t, shop.Snapshots())
}

func recoverAndRollbackRestoreOnlyTheNamedClaim(t *testing.T, shop *story.Space) {
	shop.NewClaim("cache").Write("tuesday")
	backup := shop.Backup()
	shop.Delete()
	holdfast(shop, 0, "recover", shop.Name, "orders", "--yes")
	require.Equal(t, "tuesday", shop.Claim("orders").Read())
	require.Nil(t, shop.Claim("cache").Object())
	require.NotContains(t, shop.Snapshots(), "nightly")

	shop.Claim("orders").Write("wednesday")
	holdfast(shop, 0, "rollback", shop.Name, "orders", "--from-backup", backup.Name, "--yes")
	require.Equal(t, "tuesday", shop.Claim("orders").Read())
}

// watchClaimsOfDrills returns a function that names the claims that any drill has restored meanwhile.
func watchClaimsOfDrills(shop *story.Space) func() []string {
	watcher, err := client.NewWithWatch(shop.Config, client.Options{})
	require.NoError(shop.T, err)
	events, err := watcher.Watch(shop.T.Context(), &corev1.PersistentVolumeClaimList{})
	require.NoError(shop.T, err)
	names, ended := sets.New[string](), make(chan struct{})
	go func() {
		defer close(ended)
		for event := range events.ResultChan() {
			if claim, is := event.Object.(*corev1.PersistentVolumeClaim); is && strings.HasPrefix(claim.Namespace, "holdfast-drill-") {
				names.Insert(claim.Name)
			}
		}
	}()
	return func() []string {
		events.Stop()
		<-ended
		return sets.List(names)
	}
}
