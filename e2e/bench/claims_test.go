//go:build bench

package bench

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

const claims = 50

// claimsBench is one namespace of claims, and the installs that take turns on it.
type claimsBench struct {
	shop, empty            *story.Space
	holdfast, stock, tuned *story.Velero
	// plain has no plugin, and takes no snapshots.
	plain  *story.Velero
	claims int
}

func newClaimsBench(cluster *story.Cluster, claims int) *claimsBench {
	c := &claimsBench{holdfast: install(cluster, lab.VeleroOptions{}), stock: install(cluster, stockOptions), tuned: install(cluster, tunedOptions), claims: claims}
	c.plain = install(cluster, lab.VeleroOptions{WithoutPlugin: true})
	c.shop, c.empty = c.holdfast.NewNamespace(), c.holdfast.NewNamespace()
	fill(c.shop, claims)
	return c
}

// fill makes claims 0 to n-1, each with its number in its data.
func fill(space *story.Space, n int) {
	inParallel(n, func(i int) { space.NewClaim(strconv.Itoa(i)) })
	inParallel(n, func(i int) { space.Claim(strconv.Itoa(i)).Write("claim " + strconv.Itoa(i)) })
}

func requireFilled(space *story.Space, n int) {
	for i := range n {
		require.Equal(space.T, "claim "+strconv.Itoa(i), space.Claim(strconv.Itoa(i)).Read())
	}
}

// run times one cycle. It counts only because every claim's bytes are read back.
func (c *claimsBench) run(velero *story.Velero, times *cycle, restores int) {
	rest()
	backup, took := backUp(velero, c.shop)
	times.backup.add(took)
	require.Len(velero.T, c.shop.Stored(), c.claims)
	for range restores {
		rest()
		twin, bound, completed := restore(backup, c.shop, c.claims)
		times.bound.add(bound)
		times.completed.add(completed)
		requireFilled(twin, c.claims)
		twin.Delete()
	}
	rest()
	freed, gone := remove(backup, c.shop)
	times.freed.add(freed)
	times.gone.add(gone)
}

// floor times an empty backup plus cutting all claims at once with kubectl, and the same for restoring and deleting.
func (c *claimsBench) floor(times *cycle) {
	var manifest strings.Builder
	for i := range c.claims {
		fmt.Fprintf(&manifest, "---\n{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {namespace: %s, name: floor-%d}, spec: {volumeSnapshotClassName: lab, source: {persistentVolumeClaimName: '%[2]d'}}}\n", c.shop.Name, i)
	}
	rest()
	empty, twins := emptyCycle(c.plain, c.empty)
	rest()
	times.backup.add(empty.backup + timed("floor of a backup", func() {
		c.shop.Apply("%s", manifest.String())
		until(c.shop.T, 100*time.Millisecond, func() bool { return readySnapshots(c.shop) == c.claims })
	}))
	twin := twins[c.empty]
	places := twinsOf(numbered(c.claims, c.shop), "floor-", func(*story.Space) *story.Space { return twin })
	rest()
	toBind, toTidy := floorOfRestore(c.shop.Cluster, places)
	times.bound.add(empty.firstItem + toBind)
	times.completed.add(empty.completed + toBind + toTidy)
	twin.Delete()
	rest()
	toFree := timed("floor of a deletion", func() {
		c.shop.Must("kubectl", "-n", c.shop.Name, "delete", "volumesnapshots", "--all", "--wait=false")
		awaitStored(c.shop, 0)
	})
	times.freed.add(toFree)
	times.gone.add(empty.gone + toFree)
	until(c.shop.T, 100*time.Millisecond, func() bool { return len(c.shop.Snapshots()) == 0 })
}

// timeWithoutData times the plain Velero, whose claims come back blank. Its restore ends once it has created them,
// so no plugin can have them Bound sooner.
func (c *claimsBench) timeWithoutData(times *cycle) {
	rest()
	backup, took := backUp(c.plain, c.shop)
	times.backup.add(took)
	rest()
	twin, _, completed := restore(backup, c.shop, c.claims)
	times.completed.add(completed)
	twin.Delete()
}

func readySnapshots(space *story.Space) (ready int) {
	var list snapshotv1.VolumeSnapshotList
	space.List(&list)
	for _, snapshot := range list.Items {
		if snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false) {
			ready++
		}
	}
	return ready
}

func BenchmarkClaims(b *testing.B) {
	c := newClaimsBench(story.Shared(b), claims)
	var holdfast, stock, tuned, floor, blank cycle
	for round := range *rounds {
		c.floor(&floor)
		c.run(c.holdfast, &holdfast, 1)
		c.timeWithoutData(&blank)
		if round < *tunedRounds {
			c.run(c.tuned, &tuned, 1)
		}
		if round < *stockRounds {
			c.run(c.stock, &stock, max(*rounds / *stockRounds, 1))
		}
	}
	fmt.Printf("\n%d claims\n", claims)
	holdfast.show("Holdfast")
	floor.show("floor")
	blank.show("Velero without the data")
	showRatio("backup, Holdfast / floor", holdfast.backup, floor.backup, "at most 1.4", atMost(1.4))
	showRatio("restore until Bound, Holdfast / floor", holdfast.bound, floor.bound, "at most 1.5", atMost(1.5))
	showRatio("restore until Completed, Holdfast / floor", holdfast.completed, floor.completed, "at most 1.5", atMost(1.5))
	showRatio("deletion, Holdfast / floor", holdfast.gone, floor.gone, "at most 1.5, or the one against stock", atMost(1.5))
	if *tunedRounds > 0 {
		tuned.show("tuned Velero")
		showRatio("backup, tuned / Holdfast", tuned.backup, holdfast.backup, "above 1", atLeast(1))
	}
	if *stockRounds == 0 {
		return
	}
	stock.show("stock Velero")
	showRatio("backup, stock / Holdfast", stock.backup, holdfast.backup, "at least 30", atLeast(30))
	showRatio("restore until Bound, Holdfast / stock", holdfast.bound, stock.bound, "at most 1", atMost(1))
	showRatio("deletion, stock / Holdfast", stock.freed, holdfast.freed, "at least 10, or the one against the floor", atLeast(10))
	if *chart != "" && *tunedRounds > 0 {
		bars := []bar{{"Stock Velero", stock.backup}, {"Tuned Velero", tuned.backup}, {"Holdfast", holdfast.backup}, {"Floor", floor.backup}}
		require.NoError(b, writeChart(*chart, "Backing up 50 claims: median seconds, shorter is better", bars))
	}
}

func BenchmarkSlowCuts(b *testing.B) {
	c := newClaimsBench(story.Shared(b), claims)
	c.shop.Faults(csidriver.Faults{
		Cut: csidriver.Fault{Delay: metav1.Duration{Duration: time.Second}}, List: csidriver.Fault{Delay: metav1.Duration{Duration: time.Second / 2}},
	})
	var holdfast, floor cycle
	for range *rounds {
		c.floor(&floor)
		c.run(c.holdfast, &holdfast, 1)
	}
	fmt.Printf("\n%d claims, when the driver takes 1 s to cut a snapshot and 0.5 s to confirm one\n", claims)
	holdfast.show("Holdfast")
	floor.show("floor")
	showRatio("backup, Holdfast / floor", holdfast.backup, floor.backup, "at most 2", atMost(2))
}

// BenchmarkRequests is apart from the timed runs, which its proxy would slow.
func BenchmarkRequests(b *testing.B) {
	cluster := story.Shared(b)
	meter := cluster.NewMeter()
	velero := install(cluster, lab.VeleroOptions{Args: []string{meter.Flag}})
	shop := velero.NewNamespace()
	inParallel(claims, func(i int) { shop.NewClaim(strconv.Itoa(i)).Volume() })
	fmt.Printf("\nThe plugin's API requests for %d claims\n", claims)
	backup, _ := backUp(velero, shop)
	showUsage("backup", meter.Take())
	twin, _, _ := restore(backup, shop, claims)
	showUsage("restore", meter.Take())
	twin.Delete()
	remove(backup, shop)
	showUsage("deletion", meter.Take())
}
