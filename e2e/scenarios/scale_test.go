package scenarios

import (
	"errors"
	"maps"
	"os"
	"strconv"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func limitConcurrency(velero *story.Velero, most string) {
	velero.T.Helper()
	velero.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: velero.Install.Namespace, Name: "holdfast"}, Data: map[string]string{"concurrency": most}})
}

// shopOf has n claims, each with its number as data, and a snapshot of each.
func shopOf(velero *story.Velero, n int) *story.Space {
	shop := velero.NewNamespace()
	for i := range n {
		shop.NewClaim(strconv.Itoa(i))
	}
	for i := range n {
		shop.Claim(strconv.Itoa(i)).Write(strconv.Itoa(i))
		shop.StartSnapshot(strconv.Itoa(i), strconv.Itoa(i))
	}
	for i := range n {
		shop.Content(strconv.Itoa(i))
	}
	return shop
}

// Waiting also makes requests, so this runs while no other scenario slows the lab down.
func TestRequestsGrowLinearlyAndAreBounded(t *testing.T) {
	cluster := story.Shared(t)
	meter := cluster.NewMeter()
	velero := cluster.NewVelero(lab.VeleroOptions{Args: []string{meter.Flag}})
	limitConcurrency(velero, "3")
	const few, many = 5, 25
	base := requestsFor(velero, meter, few)
	excess := maps.Clone(base)
	// A stall of the lab adds requests to one round. Growth that is more than linear adds them to every round.
	for round := 0; round < 3 && len(excess) > 0; round++ {
		counts := requestsFor(velero, meter, many)
		t.Logf("requests for %d and %d claims and snapshots: %v and %v", few, many, base, counts)
		maps.DeleteFunc(excess, func(phase string, _ int) bool { return counts[phase] < base[phase]*many/few*3/2 })
	}
	require.Empty(t, excess, "these phases grew too fast")
}

// requestsFor counts the plugin's requests in each phase of a backup of n claims and snapshots.
func requestsFor(velero *story.Velero, meter *story.Meter, n int) map[string]int {
	shop, counts := shopOf(velero, n), map[string]int{}
	count := func(phase string) {
		used := meter.Take()
		counts[phase] = used.Requests
		require.Positive(velero.T, used.Requests, phase)
		require.LessOrEqual(velero.T, used.MostInFlight, 3, phase)
	}
	backup := shop.Backup()
	count("backup")
	twin := backup.RestoreBeside(shop)
	count("restore")
	require.Equal(velero.T, strconv.Itoa(n-1), twin.Claim(strconv.Itoa(n-1)).Read())
	backup.Delete()
	count("deletion")
	return counts
}

func TestClaimsAreCutSideBySide(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	hooked := shop.Pod("database", "data", "log")
	hooked.Spec.NodeName = shop.NodeThatExecutes(func(command []string) error {
		if command[0] == "thaw" {
			// The cuts of the other two are to wait for each other.
			return shop.Lab.Storage.SetFaults(shop.Name, csidriver.Faults{PauseCutsAt: ptr.To(0)})
		}
		return errors.Join(os.WriteFile(shop.Claim("data").File(), []byte("frozen"), 0o644), os.WriteFile(shop.Claim("log").File(), []byte("frozen"), 0o644))
	})
	hooked.Labels = map[string]string{"app": "database"}
	for _, name := range []string{"data", "log", "a", "b"} {
		shop.NewClaim(name).Write("running")
	}
	shop.Create(hooked)
	shop.Faults(csidriver.Faults{PauseCutsAt: ptr.To(0)})
	backup := &story.Backup{Velero: shop.Velero, Name: story.Unique("backup")}
	shop.Create(&velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: backup.Name}, Spec: velerov1.BackupSpec{
		IncludedNamespaces: []string{shop.Name},
		Hooks: velerov1.BackupHooks{Resources: []velerov1.BackupResourceHookSpec{{
			Name: "freeze", LabelSelector: &metav1.LabelSelector{MatchLabels: hooked.Labels},
			PreHooks:  []velerov1.BackupResourceHook{{Exec: &velerov1.ExecHook{Command: []string{"freeze"}}}},
			PostHooks: []velerov1.BackupResourceHook{{Exec: &velerov1.ExecHook{Command: []string{"thaw"}}}},
		}}},
	}})
	for _, together := range [][]string{{"data", "log"}, {"a", "b"}} {
		story.Eventually(t, func(t require.TestingT) { require.ElementsMatch(t, together, claimsBeingCut(shop)) })
		shop.Faults(csidriver.Faults{})
	}

	twin := backup.Await().Clean().RestoreBeside(shop, "--exclude-resources=pods")
	require.Equal(t, "frozen", twin.Claim("data").Read())
	require.Equal(t, "frozen", twin.Claim("log").Read())
	require.Empty(t, shop.Snapshots())
}

func claimsBeingCut(shop *story.Space) (claims []string) {
	var snapshots snapshotv1.VolumeSnapshotList
	shop.List(&snapshots)
	for _, snapshot := range snapshots.Items {
		claims = append(claims, *snapshot.Spec.Source.PersistentVolumeClaimName)
	}
	return claims
}

func TestCutsKeepWithinTheQuota(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	const claims = 6
	for i := range claims {
		shop.NewClaim(strconv.Itoa(i)).Write(strconv.Itoa(i))
	}
	limitSnapshots(shop, "2")
	shop.Faults(csidriver.Faults{NotReady: true})
	backup := shop.StartBackup("--exclude-resources=resourcequotas")
	story.Eventually(t, func(t require.TestingT) { require.Len(t, shop.Stored(), claims) })
	shop.Faults(csidriver.Faults{})
	twin := backup.Await().Clean().RestoreBeside(shop)
	for i := range claims {
		require.Equal(t, strconv.Itoa(i), twin.Claim(strconv.Itoa(i)).Read())
	}
}
