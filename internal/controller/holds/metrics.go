package holds

import (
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

func countHolds(overview holds.Overview, objects []velerov1.Backup, blocked int) {
	backups := overview.IndexBackups(objects, holds.NoVeleroNamespace)
	var all, orphaned int
	for hold, snapshots := range overview.Holds {
		all += snapshots
		if backups[hold.ID] == nil {
			orphaned += snapshots
		}
	}
	holdsGauge.Set(float64(all))
	orphanedGauge.Set(float64(orphaned))
	blockedGauge.Set(float64(blocked))
}
