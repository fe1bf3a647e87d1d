//go:build bench

package bench

import (
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// BenchmarkPlainObjects uses ConfigMaps, which are the worst case: Holdfast's actions match them at backup too.
func BenchmarkPlainObjects(b *testing.B) {
	const items = 5000
	cluster := story.Shared(b)
	installs := []*story.Velero{install(cluster, lab.VeleroOptions{WithoutPlugin: true}), install(cluster, lab.VeleroOptions{})}
	shop := installs[0].NewNamespace()
	inParallel(items, func(i int) {
		shop.Create(&corev1.ConfigMap{ObjectMeta: shop.Meta(strconv.Itoa(i)), Data: map[string]string{"number": strconv.Itoa(i)}})
	})
	times := make([]cycle, len(installs))
	for range *rounds {
		for i, velero := range installs {
			backup, took := backUp(velero, shop)
			times[i].backup.add(took)
			twin, _, completed := restore(backup, shop, 0)
			times[i].completed.add(completed)
			var restored corev1.ConfigMapList
			twin.List(&restored)
			require.Len(b, slices.DeleteFunc(restored.Items, func(item corev1.ConfigMap) bool { return item.Data["number"] != item.Name }), items)
			twin.Delete()
		}
	}
	without, with := times[0], times[1]
	fmt.Printf("\n%d ConfigMaps\n", items)
	show("backup, no plugin", without.backup)
	show("backup, Holdfast", with.backup)
	show("restore, no plugin", without.completed)
	show("restore, Holdfast", with.completed)
	showRatio("restore, Holdfast / no plugin", with.completed, without.completed, "at most 1.15", atMost(1.15))
	extra := (with.backup.median() - without.backup.median()) * 1000 / items
	showValue("backup, extra time for each item", extra, "ms", "at most 1", extra <= 1)
}
