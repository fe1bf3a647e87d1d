//go:build bench

package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

var snapshots = flag.Int("snapshots", 2000, "the larger number of user snapshots; the smaller is a tenth")

// shopWithSnapshots has n user snapshots of ten claims.
func shopWithSnapshots(velero *story.Velero, n int) *story.Space {
	const sources = 10
	shop := velero.NewNamespace()
	inParallel(sources, func(i int) { shop.NewClaim(strconv.Itoa(i)).Write("claim " + strconv.Itoa(i)) })
	inParallel(n, func(i int) { shop.StartSnapshot(strconv.Itoa(i), strconv.Itoa(i%sources)) })
	until(shop.T, 2*time.Second, func() bool { return readySnapshots(shop) == n })
	return shop
}

// requireBytes reads what storage has under the handle of each restored snapshot.
func requireBytes(twin *story.Space, n int) {
	var contents snapshotv1.VolumeSnapshotContentList
	require.NoError(twin.T, twin.Client.List(context.Background(), &contents))
	read := 0
	for _, content := range contents.Items {
		if ref := content.Spec.VolumeSnapshotRef; ref.Namespace == twin.Name && !strings.HasPrefix(ref.Name, "holdfast-") {
			data, err := os.ReadFile(filepath.Join(twin.Lab.Storage.Snapshot(*content.Spec.Source.SnapshotHandle), "data"))
			require.NoError(twin.T, err)
			require.Equal(twin.T, "claim "+ref.Name[len(ref.Name)-1:], string(data))
			read++
		}
	}
	require.Equal(twin.T, n, read)
	require.Equal(twin.T, "claim 7", twin.Clone("17").Read())
}

// dropSnapshots deletes a namespace's snapshots, and waits until they have gone.
func dropSnapshots(space *story.Space) {
	require.NoError(space.T, space.Client.DeleteAllOf(context.Background(), &snapshotv1.VolumeSnapshot{}, client.InNamespace(space.Name)))
	until(space.T, 2*time.Second, func() bool { return len(space.Snapshots()) == 0 })
}

// floorOfSnapshots times the restore of some snapshots in storage, and then their deletion once no VolumeSnapshot is left.
// It works on copies, which it finds as a backup leaves its own: under two Retain contents, the original and the restored one.
func floorOfSnapshots(shop *story.Space) (times cycle) {
	cluster, storage, nothing := shop.Cluster, shop.Lab.Storage, shop.Velero.NewNamespace()
	empty, twins := emptyCycle(shop.Velero, nothing)
	handles := shop.Stored()
	originals, restored := numbered(len(handles), nothing), numbered(len(handles), twins[nothing])
	inParallel(len(handles), func(i int) {
		copied := "copy-" + handles[i]
		require.NoError(shop.T, storage.Copy(storage.Snapshot(handles[i]), storage.Snapshot(copied)))
		originals[i].handle, restored[i].handle = copied, copied
	})
	rest()
	times.completed.add(empty.completed + timed("floor of a restore", func() { pairAll(cluster, restored) }))
	dropSnapshots(twins[nothing])
	leaveDangling(cluster, originals)
	rest()
	times.freed.add(timed("floor of a deletion", func() {
		allAtOnce(len(handles), func(i int) {
			deleteObject(cluster, restored[i].content())
			cluster.Patch(originals[i].content(), `{"spec":{"deletionPolicy":"Delete"}}`)
			deleteObject(cluster, originals[i].content())
		})
		awaitStored(shop, len(handles))
	}))
	return times
}

// BenchmarkSnapshots runs each size once: making 2,000 snapshots takes longer than all that is timed. Velero cannot do this work.
func BenchmarkSnapshots(b *testing.B) {
	cluster := story.NewCluster(b)
	velero := install(cluster, lab.VeleroOptions{})
	sizes := []int{*snapshots / 10, *snapshots}
	times, memory := make([]cycle, len(sizes)), 0.0
	for i, n := range sizes {
		shop := shopWithSnapshots(velero, n)
		floor := floorOfSnapshots(shop)
		memory = max(memory, peakMemory(cluster, "velero-plugin-holdfast", func() {
			backup, took := backUp(velero, shop)
			times[i].backup.add(took)
			rest()
			twin, _, completed := restore(backup, shop, 0)
			times[i].completed.add(completed)
			requireBytes(twin, n)
			dropSnapshots(shop)
			dropSnapshots(twin)
			rest()
			freed, _ := remove(backup, shop)
			times[i].freed.add(freed)
		}))
		fmt.Printf("\n%d user snapshots\n", n)
		times[i].show("Holdfast")
		floor.show("floor")
		showRatio("restore, Holdfast / floor", times[i].completed, floor.completed, "at most 1.5", atMost(1.5))
		showRatio("deletion, Holdfast / floor", times[i].freed, floor.freed, "at most 1.5", atMost(1.5))
	}
	showRatio("backup, growth", times[1].backup, times[0].backup, "at most 15", atMost(15))
	showRatio("restore, growth", times[1].completed, times[0].completed, "at most 15", atMost(15))
	showRatio("deletion, growth", times[1].freed, times[0].freed, "at most 15", atMost(15))
	showValue("the plugin's peak memory", memory, "MiB", "under 100", memory < 100)
}
