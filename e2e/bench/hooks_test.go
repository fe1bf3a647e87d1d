//go:build bench

package bench

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// frozenPod is a pod with two claims, whose hooks note when they run.
type frozenPod struct {
	shop   *story.Space
	claims []place

	mutex sync.Mutex
	ran   map[string]time.Time
}

func newFrozenPod(shop *story.Space) *frozenPod {
	f := &frozenPod{shop: shop, claims: []place{{space: shop, name: "data"}, {space: shop, name: "log"}}, ran: map[string]time.Time{}}
	for _, claim := range f.claims {
		shop.NewClaim(claim.name).Write(claim.name)
	}
	pod := shop.Pod("database", "data", "log")
	pod.Annotations = map[string]string{"pre.hook.backup.velero.io/command": "freeze", "post.hook.backup.velero.io/command": "thaw"}
	pod.Spec.NodeName = shop.NodeThatExecutes(func(command []string) error {
		f.mutex.Lock()
		defer f.mutex.Unlock()
		f.ran[command[0]] = time.Now()
		return nil
	})
	shop.Create(pod)
	return f
}

// heldFor returns the time from the last pre hook to the post hook after it.
func (f *frozenPod) heldFor() time.Duration {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	require.Len(f.shop.T, f.ran, 2)
	defer clear(f.ran)
	return f.ran["thaw"].Sub(f.ran["freeze"])
}

// floor is the time for which a Velero that takes no snapshot holds the pod, plus cutting both claims at once.
func (f *frozenPod) floor(plain *story.Velero) time.Duration {
	rest()
	backUpWith(plain, velerov1.BackupSpec{IncludedNamespaces: []string{f.shop.Name}, SnapshotVolumes: new(false)})
	ready := watchReady(f.shop, len(f.claims))
	rest()
	defer dropCuts(f.shop.Cluster, f.claims)
	return f.heldFor() + timed("floor", func() {
		allAtOnce(len(f.claims), func(i int) { f.shop.StartSnapshot("floor-"+f.claims[i].name, f.claims[i].name) })
		ready()
	})
}

func BenchmarkHooks(b *testing.B) {
	cluster := story.NewCluster(b)
	holdfast, plain, tuned := install(cluster, lab.VeleroOptions{}), install(cluster, lab.VeleroOptions{WithoutPlugin: true}), install(cluster, tunedOptions)
	for _, others := range []int{0, claims} {
		shop := holdfast.NewNamespace()
		fill(shop, others)
		pod := newFrozenPod(shop)
		var held, floor, byTuned series
		var last *story.Backup
		for range moreRounds() {
			floor.add(pod.floor(plain))
			rest()
			last, _ = backUp(holdfast, shop)
			held.add(pod.heldFor())
		}
		twin := last.RestoreBeside(shop, "--exclude-resources=pods")
		for _, claim := range pod.claims {
			require.Equal(b, claim.name, twin.Claim(claim.name).Read())
		}
		fmt.Printf("\nA pod with two claims between its hooks, among %d other claims\n", others)
		for range *tunedRounds {
			rest()
			backUp(tuned, shop)
			byTuned.add(pod.heldFor())
		}
		show("held, Holdfast", held)
		show("held, floor", floor)
		show("held, tuned Velero", byTuned)
		showRatio("held, Holdfast / floor", held, floor, "at most 1.3", atMost(1.3))
	}
}
