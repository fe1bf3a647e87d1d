package holds

import (
	"context"
	"errors"
	"maps"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/receipts"
	"github.com/holdfast-dev/holdfast/internal/velero/backups"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// Reconcile runs one sweep. Calls must not overlap.
func (r *Reconciler) Reconcile(ctx context.Context, _ Sweep) (reconcile.Result, error) {
	changed := r.changed.take()
	isRound := time.Since(r.lastRound) >= roundEvery
	errs := []error{r.finishDeletions(ctx, changed), r.settle(ctx, changed, isRound)}
	if isRound || changed.ofBackups {
		errs = append(errs, r.sweepBackups(ctx))
	}
	overview, err := r.ledger.Overview(ctx)
	if err == nil {
		countHolds(overview, r.backups, len(r.blocked))
	}
	if err := errors.Join(append(errs, err)...); err != nil {
		r.changed.note(func(again *changes) {
			maps.Copy(again.handles, changed.handles)
			maps.Copy(again.snapshots, changed.snapshots)
			again.ofBackups = true
		})
		return reconcile.Result{}, err
	}
	if isRound {
		r.lastRound = time.Now()
	}
	// A delay of zero would mean never.
	return reconcile.Result{RequeueAfter: max(roundEvery-time.Since(r.lastRound), gatherFor)}, nil
}

// finishDeletions adds the handles that it releases to those that have changed.
func (r *Reconciler) finishDeletions(ctx context.Context, changed changes) error {
	var errs []error
	for _, backup := range changed.deleting {
		if err := r.finishDeletion(ctx, backup, changed.handles); err != nil {
			r.changed.note(func(again *changes) { again.addDeleting(backup) })
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// finishDeletion trusts no namespace: the controller sees the Backups of all, and is not told where Velero runs.
func (r *Reconciler) finishDeletion(ctx context.Context, backup *velerov1.Backup, changed map[holds.Handle]bool) error {
	cuts, err := r.ledger.HeldCuts(ctx, backup, holds.NoVeleroNamespace)
	if err != nil {
		return err
	}
	if err := receipts.Write(ctx, r.live, backup, cuts); err != nil {
		r.log.Infof("The plugin may look for backup %s's snapshots once more: %v", kube.Name(backup), err)
	}
	id, released, err := r.ledger.ReleaseBackup(ctx, backup, holds.NoVeleroNamespace)
	maps.Copy(changed, released)
	if err != nil {
		return err
	}
	if len(released) > 0 {
		r.log.Infof("Released %d snapshots of backup %s, which is being deleted", len(released), kube.Name(backup))
	}
	return errors.Join(r.ledger.AbandonCuts(ctx, id), r.releaseVolumes(ctx, backup))
}

// settle reads the handles that have changed, unless they are plainly held. A round adds those that can change
// without an event, and the groups, which are not watched. The first adds all.
func (r *Reconciler) settle(ctx context.Context, changed changes, isRound bool) error {
	overview, err := r.ledger.Overview(ctx)
	if err != nil {
		return err
	}
	due, err := r.ledger.HandlesOf(ctx, changed.snapshots)
	if err != nil {
		return err
	}
	for handle := range overview.Unsettled {
		if changed.handles[handle] || isRound && (r.lastRound.IsZero() || handle.IsGroup || r.unfinished[handle]) {
			due[handle] = true
		}
	}
	var standings []holds.Standing
	if len(due) > 0 {
		standings, err = r.ledger.Settle(ctx, holds.SettleOptions{Only: holds.Among(due), Report: holds.LogSteps(r.log)})
		if err != nil {
			return err
		}
	}
	reported := maps.Clone(r.blocked)
	isOutdated := func(handle holds.Handle) bool { return due[handle] || !overview.Unsettled[handle] }
	maps.DeleteFunc(r.unfinished, func(handle holds.Handle, _ bool) bool { return isOutdated(handle) })
	maps.DeleteFunc(r.blocked, func(handle holds.Handle, _ string) bool { return isOutdated(handle) })
	var errs []error
	for _, standing := range standings {
		errs = append(errs, standing.Err)
		r.remember(standing, reported[standing.Handle])
	}
	return errors.Join(errs...)
}

// remember notes a handle that needs another look, and tells of one that is stuck, unless that was said already.
func (r *Reconciler) remember(standing holds.Standing, said string) {
	r.unfinished[standing.Handle] = standing.Err != nil || standing.MayChangeUnseen()
	delete(r.blocked, standing.Handle)
	if standing.Verdict.Outcome != holds.Blocked {
		return
	}
	message := standing.Trouble().Error()
	r.blocked[standing.Handle] = message
	if message != said {
		r.log.Warn(message)
		r.events.Event(standing.Entries[0].Content, corev1.EventTypeWarning, "CannotDestroy", message)
	}
}

func (r *Reconciler) sweepBackups(ctx context.Context) error {
	cutsErr := r.ledger.SweepCuts(ctx, holds.SweepOptions{VeleroNamespace: holds.NoVeleroNamespace, Log: r.log})
	objects, err := backups.List(ctx, r.live, metav1.NamespaceAll)
	if err != nil {
		return errors.Join(cutsErr, err)
	}
	r.backups = objects
	return errors.Join(cutsErr, r.reportEmptyBackups(ctx, objects))
}
