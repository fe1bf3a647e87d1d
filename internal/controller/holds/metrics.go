package holds

import (
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"

	"github.com/holdfast-dev/holdfast/internal/controller/metrics"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

var (
	holdsGauge    = metrics.Gauge("holds", "Holds of backups on snapshots.")
	orphanedGauge = metrics.Gauge("orphaned_holds", "Holds whose Backup object does not exist.")
	blockedGauge  = metrics.Gauge("blocked_snapshots", "Snapshots that nothing needs, but that cannot be destroyed yet.")
	emptyGauge    = metrics.Gauge("empty_backups", "Backups that are Completed with no items, or taken after their namespace was deleted.")
)

func countHolds(standings []holds.Standing, objects []velerov1.Backup) {
	var contents []*holds.Content
	for _, standing := range standings {
		for _, entry := range standing.Entries {
			contents = append(contents, entry.Content)
		}
	}
	backups := holds.IndexBackups(objects, contents, holds.NoVeleroNamespace)
	var all, orphaned, blocked float64
	for _, standing := range standings {
		for _, hold := range standing.Holds() {
			if slices.ContainsFunc(standing.Members, func(member holds.Standing) bool { return slices.Contains(member.Holds(), hold) }) {
				// A group counts by its members.
				continue
			}
			all++
			if backups[hold.ID] == nil {
				orphaned++
			}
		}
		if standing.Verdict.Outcome == holds.Blocked {
			blocked++
		}
	}
	holdsGauge.Set(all)
	orphanedGauge.Set(orphaned)
	blockedGauge.Set(blocked)
}
