package scenarios

import (
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// TestAFullClusterIsListedOnceAtMost has a cluster of its own, in which the contents' lists are most of all that can be read.
func TestAFullClusterIsListedOnceAtMost(t *testing.T) {
	t.Parallel()
	cluster := story.NewCluster(t)
	held := cluster.FillWithHeldContents(300)
	oneList := len(cluster.Must("kubectl", "get", "--raw", "/apis/snapshot.storage.k8s.io/v1/volumesnapshotcontents"))
	plugin, controller := cluster.NewMeter(), cluster.NewMeter()
	velero := cluster.NewVelero(lab.VeleroOptions{Args: []string{plugin.Flag}})
	cluster.StartRetainer(strings.TrimPrefix(controller.Flag, "--kubeconfig=")).AwaitMetric("holdfast_holds 300")
	requireSurveys := func(meter *story.Meter, most int, work string) story.Usage {
		t.Helper()
		used := meter.Take()
		require.Positive(t, used.Requests, work)
		require.LessOrEqual(t, used.Surveys(), most, "%s: %v", work, used.Calls)
		require.Less(t, used.Bytes, (most+1)*oneList, "%s: %v", work, used.Calls)
		return used
	}
	// One is the manager's cache, and one the index.
	require.LessOrEqual(t, controller.Take().Surveys(), 2)

	shop := velero.NewNamespace()
	shop.NewClaim("orders").Write("monday")
	shop.NewClaim("ledger").Write("sums")
	backup := shop.Backup()
	requireSurveys(plugin, 0, "a backup")
	twin := backup.RestoreBeside(shop)
	requireSurveys(plugin, 1, "a restore")
	require.Equal(t, "monday", twin.Claim("orders").Read())

	// The controller is done before Velero has the tarball.
	velero.Install.SlowBucket(500 * time.Millisecond)
	backup.Delete()
	velero.Install.SlowBucket(0)
	shop.AwaitStored()
	require.Zero(t, requireSurveys(plugin, 1, "a deletion").Calls["post volumesnapshotcontents"])

	cluster.Patch(held[0], `{"spec":{"deletionPolicy":"Delete"}}`)
	story.Await(cluster, "", held[0].Name, func(content *snapshotv1.VolumeSnapshotContent) bool {
		return content.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentRetain
	})
	requireSurveys(controller, 0, "the controller, during all that")

	spaces := []string{shop.Name, twin.Name}
	for _, space := range []*story.Space{shop, twin} {
		space.Snapshot("nightly", "orders")
	}
	both := shop.Backup("--include-namespaces", strings.Join(spaces, ","))
	requireSurveys(plugin, 1, "a backup of several namespaces with snapshots")

	requireCheckSharesItsReads(both, shop)
}

// requireCheckSharesItsReads counts the requests of check -A and report before and after more namespaces come, with restored claims.
func requireCheckSharesItsReads(backup *story.Backup, shop *story.Space) {
	const more = 2
	t, meter := shop.T, shop.NewMeter()
	count := func() map[string]int {
		counts := map[string]int{}
		for _, command := range []string{"check", "report"} {
			backup.Velero.Install.TakeDownloads(backup.Name)
			output := shop.Try("", "holdfast", command, "-A", meter.Flag, "--velero-namespace="+veleroNamespaceOf(shop))
			require.Less(t, output.Code, 2, output.Stderr)
			require.Contains(t, output.Stderr, "Reading backup "+backup.Name)
			require.Equal(t, 1, backup.Velero.Install.TakeDownloads(backup.Name))
			for call, times := range meter.Take().Calls {
				// Velero's answers are polled for.
				if !strings.HasSuffix(call, "requests") {
					counts[command] += times
				}
			}
		}
		return counts
	}
	before := count()
	for range more {
		backup.RestoreBeside(shop, "--include-namespaces", shop.Name)
	}
	for command, after := range count() {
		require.LessOrEqual(t, after-before[command], more, command)
	}
}
