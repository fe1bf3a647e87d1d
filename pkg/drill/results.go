package drill

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast-dev/holdfast/internal/drillresults"
)

// KeptResults is how many results of one namespace stay in the cluster.
const KeptResults = drillresults.PerNamespace

const keepTimeout = time.Minute

// keepResult stores the result for metrics and reports. If it cannot, what the drill found still stands.
func (d *drill) keepResult(ctx context.Context) {
	// An interruption or a mistyped name says nothing of a namespace, and must not replace the last result that does.
	interrupted := ctx.Err() != nil && d.report.Result == Errored
	noTraceOfNamespace := d.namespace == nil && (len(d.sources) == 0 || d.sources[0].contents == nil)
	noSuchBackup := len(d.sources) == 0 && d.report.Result == Errored && (d.FromBackup != "" || d.FromSchedule != "")
	if !d.KeepResult || interrupted || noTraceOfNamespace || noSuchBackup {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), keepTimeout)
	defer cancel()
	if err := drillresults.Add(ctx, d.client, d.VeleroNamespace, d.result()); err != nil {
		d.note(fmt.Sprintf("The result may not have been kept in the cluster. That takes list, create and delete on ConfigMaps in namespace %s: %v", d.VeleroNamespace, err))
	}
}

func (d *drill) result() drillresults.Result {
	r := d.report
	result := drillresults.Result{
		ID: d.id, Namespace: r.Namespace, Started: r.Started, Ended: r.Ended, Outcome: drillresults.Outcome(r.Result), Reason: drillresults.Reason(r.Reason),
		MechanismOnly: r.MechanismOnly, Backup: r.Backup, BackupTaken: r.BackupTaken,
		RecoverySeconds: r.RecoverySeconds, DataAgeSeconds: r.DataAgeSeconds, Claims: r.Claims, Snapshots: r.Snapshots, BytesRead: r.BytesRead,
	}
	if step := r.DecidingStep(); step != nil {
		result.Step = step.Name
	}
	return result
}
