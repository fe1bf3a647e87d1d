//go:build bench

package bench

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

var namespaces = flag.Int("namespaces", 200, "the larger number of namespaces; the smaller is a tenth")

const claimsEach = 3

// newShops makes namespaces that have some claims and a snapshot each.
func newShops(velero *story.Velero, count, claims int) []*story.Space {
	shops := make([]*story.Space, count)
	withWorkers(32, count, func(i int) {
		shops[i] = velero.NewNamespace()
		fill(shops[i], claims)
		if claims > 0 {
			shops[i].Snapshot("nightly", "0")
		}
	})
	return shops
}

// phase is what one backup, restore or deletion took.
type phase struct {
	name        string
	took, floor time.Duration
	used        story.Usage
}

// floorOfNamespaces takes Velero's own share from a backup of the same namespaces without their claims.
func floorOfNamespaces(stock *story.Velero, shops []*story.Space) (floor lap) {
	spec := velerov1.BackupSpec{ExcludedResources: []string{"persistentvolumeclaims", "persistentvolumes", "volumesnapshots", "events"}}
	for _, shop := range shops {
		spec.IncludedNamespaces = append(spec.IncludedNamespaces, shop.Name)
	}
	cluster, claims := stock.Cluster, numbered(claimsEach, shops...)
	backup, took := backUpWith(stock, spec)
	floor.backup = took + timed("floor of a backup", func() { cutAll(cluster, claims) })

	twins, mapping := twinsFor(shops)
	twinOf := func(shop *story.Space) *story.Space { return twins[shop] }
	var nightly []place
	for _, shop := range shops {
		nightly = append(nightly, place{space: shop, name: "nightly"})
	}
	ofClaims, ofSnapshots := twinsOf(claims, "floor-", twinOf), twinsOf(nightly, "", twinOf)
	floor.completed = restoreAs(backup, mapping) + timed("floor of a restore", func() {
		pairAll(cluster, slices.Concat(ofClaims, ofSnapshots))
		provisionAll(cluster, ofClaims)
		unpairAll(cluster, ofClaims)
	})
	unpairAll(cluster, ofSnapshots)

	_, gone := remove(backup)
	floor.gone = gone + timed("floor of a deletion", func() { dropCuts(cluster, claims) })
	return floor
}

func timeNamespaces(b *testing.B, count int) []phase {
	cluster := story.NewCluster(b)
	defer cluster.Stop()
	meter := cluster.NewMeter()
	velero, stock := install(cluster, lab.VeleroOptions{Args: []string{meter.Flag}}), install(cluster, lab.VeleroOptions{WithoutPlugin: true})
	defer velero.Install.Server.Kill()
	shops := newShops(velero, count, claimsEach)

	backup, took := backUp(velero, shops...)
	phases := []phase{{name: "backup", took: took, used: meter.Take()}}
	twins, mapping := twinsFor(shops)
	took = restoreAs(backup, mapping)
	phases = append(phases, phase{name: "restore", took: took, used: meter.Take()})
	restored := slices.Collect(maps.Values(twins))
	inParallel(count, func(i int) {
		requireFilled(restored[i], claimsEach)
		require.Equal(b, []string{"nightly"}, restored[i].Snapshots())
	})
	_, took = remove(backup)
	phases = append(phases, phase{name: "deletion", took: took, used: meter.Take()})
	inParallel(count, func(i int) { require.Len(b, shops[i].Stored(), 1, "only its own snapshot is left") })

	floor := floorOfNamespaces(stock, shops)
	stock.Install.Server.Kill()
	phases[0].floor, phases[1].floor, phases[2].floor = floor.backup, floor.completed, floor.gone
	return phases
}

// BenchmarkNamespaces runs each size once, in a cluster of its own and through a meter. Velero alone would leave the snapshots out.
func BenchmarkNamespaces(b *testing.B) {
	sizes := []int{*namespaces / 10, *namespaces}
	few, many := timeNamespaces(b, sizes[0]), timeNamespaces(b, sizes[1])
	fmt.Printf("\n%d and %d namespaces, each with %d claims and a snapshot\n", sizes[0], sizes[1], claimsEach)
	for i := range few {
		for at, one := range []phase{few[i], many[i]} {
			title := fmt.Sprintf("%s of %d", one.name, sizes[at])
			show(title+", Holdfast", series{one.took.Seconds()})
			show(title+", floor", series{one.floor.Seconds()})
			showUsage(title, one.used)
		}
		growth := func(of string, factor float64) {
			showValue(few[i].name+", growth of "+of, factor, "x", "at most 12", factor <= 12)
		}
		growth("the time", many[i].took.Seconds()/few[i].took.Seconds())
		growth("the requests", float64(many[i].used.Requests)/float64(few[i].used.Requests))
		growth("the bytes read", float64(many[i].used.Bytes)/float64(few[i].used.Bytes))
	}
}
