//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

// BenchmarkFullCluster times the same two claims before and after their cluster is filled, beside the controller and on a slow bucket.
func BenchmarkFullCluster(b *testing.B) {
	cluster := story.NewCluster(b)
	c := newClaimsBench(cluster, 2)
	for _, velero := range []*story.Velero{c.holdfast, c.plain, c.tuned} {
		velero.Install.SlowBucket(time.Second)
	}
	controller := cluster.StartRetainer(cluster.ApplyShippedRBAC())
	var empty, full, tuned, floor cycle
	for range *rounds {
		c.run(c.holdfast, &empty, 1)
	}
	cluster.FillWithHeldContents(*objects)
	controller.AwaitMetric(fmt.Sprintf("holdfast_holds %d", *objects))
	memory := peakMemory(cluster, "velero-plugin-holdfast", func() {
		for range *rounds {
			c.run(c.holdfast, &full, 1)
		}
	})
	for range *tunedRounds {
		c.floor(&floor)
		c.run(c.tuned, &tuned, 1)
	}
	fmt.Printf("\n2 claims among %d held contents, with the controller and a bucket that takes 1 s\n", *objects)
	empty.show("Holdfast, empty cluster")
	full.show("Holdfast")
	tuned.show("tuned Velero")
	floor.show("floor")
	for i, step := range full.steps() {
		showRatio(step.label+", full / empty", step.times, empty.steps()[i].times, "at most 1.5", atMost(1.5))
	}
	showValue("the plugin's peak memory", memory, "MiB", "under 100", memory < 100)
}
