package holds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/backups"
	"github.com/holdfast-dev/holdfast/internal/velero/phases"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// lookAtSnapshotEvery is how often a VolumeSnapshot that should go is read. kube.Await needs the right to get it, which the controller lacks.
const lookAtSnapshotEvery = 250 * time.Millisecond

// Abandon removes a cut that never entered a backup, with its storage. One that was held is left to Settle.
func (l *Ledger) Abandon(ctx context.Context, snapshot *Snapshot) error {
	cut := listedCut{name: client.ObjectKeyFromObject(snapshot), uid: snapshot.UID, ofGroup: l.members != nil}
	if err := l.reread(ctx, &cut); err != nil {
		return err
	}
	return l.removeCut(ctx, cut, backupGaveUp)
}

// AbandonCuts removes the cuts that a backup did not finish. The caller answers for the id: ReleaseBackup returns a proven one.
func (l *Ledger) AbandonCuts(ctx context.Context, id string) error {
	gaveUp := func(holdsByID) (func(id string) backupState, error) {
		return func(string) backupState { return backupGaveUp }, nil
	}
	abandon := func(ledger *Ledger) error {
		return ledger.removeCuts(ctx, func(other string) bool { return other == id }, gaveUp, nil)
	}
	return errors.Join(abandon(l), l.ifGroupsAreVisible(abandon))
}

// SweepOptions narrows what SweepCuts does.
type SweepOptions struct {
	// VeleroNamespace limits the sweep to the Backups there. With NoVeleroNamespace, it covers all that can prove their id.
	VeleroNamespace string
	// Except is the hold id of a backup that is known to be running.
	Except string
	// Log, if set, is told what was done.
	Log logrus.FieldLogger
}

// SweepCuts removes what backups that have ended left of their cuts, as when a plugin was killed.
// With nothing to remove it writes nothing, and reads no content that is tracked.
func (l *Ledger) SweepCuts(ctx context.Context, options SweepOptions) error {
	objects := kube.Once(func() ([]velerov1.Backup, error) { return backups.List(ctx, l.store, options.VeleroNamespace) })
	states := func(known holdsByID) (func(id string) backupState, error) {
		listed, err := objects()
		index := known.indexBackups(listed, options.VeleroNamespace)
		return func(id string) backupState { return stateOf(index[id]) }, err
	}
	sweep := func(ledger *Ledger) error {
		return ledger.removeCuts(ctx, func(id string) bool { return id != options.Except }, states, options.Log)
	}
	return errors.Join(sweep(l), l.ifGroupsAreVisible(sweep))
}

// backupStates says how the backup of each hold id stands, given the cluster's holds.
type backupStates func(holdsByID) (func(id string) backupState, error)

// removeCuts takes a cheap look first, as there is seldom anything to remove. It acts only on whole lists.
func (l *Ledger) removeCuts(ctx context.Context, ofBackup func(id string) bool, states backupStates, log logrus.FieldLogger) error {
	var due []listedCut
	var stateOfID func(id string) backupState
	for _, list := range []func(context.Context) ([]listedCut, holdsByID, error){l.glanceAtCuts, l.listCuts} {
		cuts, known, err := list(ctx)
		// A cut that stays even if its backup gave up is not worth reading the Backups for.
		due = slices.DeleteFunc(cuts, func(cut listedCut) bool { return !ofBackup(cut.id) || cut.stays(backupGaveUp) })
		if err != nil || len(due) == 0 {
			return err
		}
		if stateOfID, err = states(known); err != nil {
			return err
		}
		due = slices.DeleteFunc(due, func(cut listedCut) bool { return cut.stays(stateOfID(cut.id)) })
		if len(due) == 0 {
			return nil
		}
	}
	return errors.Join(kube.Each(l.workers, len(due), func(i int) error {
		cut, backup := due[i], stateOfID(due[i].id)
		if log != nil {
			action, reason := decideCut(cut.cutObjects, backup, time.Now())
			log.Infof("Snapshot %s: %s: %s", cut.name, action, reason)
		}
		return l.removeCut(ctx, cut, backup)
	})...)
}

// stateOf takes a Backup that is missing for one that may be running: it may be another Velero's.
func stateOf(backup *velerov1.Backup) backupState {
	switch {
	case backup == nil || !phases.BackupEnded(backup):
		return backupMayRun
	case phases.BackupStored(backup):
		return backupMayRestore
	}
	return backupGaveUp
}

// UnfinishedCuts lists the VolumeSnapshots of cuts, of every backup.
func (l *Ledger) UnfinishedCuts(ctx context.Context) ([]*Snapshot, error) {
	var cuts []*Snapshot
	err := l.store.eachSnapshot(ctx, func(snapshot *Snapshot) {
		if CutFor(snapshot) != "" && snapshot.DeletionTimestamp == nil {
			cuts = append(cuts, snapshot)
		}
	})
	return cuts, err
}

// removeCut carries out decideCut's verdicts until one of them is the last.
func (l *Ledger) removeCut(ctx context.Context, cut listedCut, backup backupState) error {
	snapshot, acted := cut.snapshot, false
	// The bound only matters if this clock is far behind the API server's.
	err := wait.PollUntilContextTimeout(ctx, lookAtSnapshotEvery, 3*snapshotGrace, true, func(context.Context) (bool, error) {
		action, err := l.advanceCut(ctx, &cut, backup)
		acted = acted || action != leaveCut
		return action != detachCut && action != awaitSnapshot, err
	})
	if err != nil {
		return fmt.Errorf("removing VolumeSnapshot %s: %w", cut.name, err)
	}
	if snapshot == nil || !acted {
		return nil
	}
	return l.FreeSourceClaim(ctx, snapshot)
}

// advanceCut takes one step. It judges a cut afresh that has changed since it was read.
func (l *Ledger) advanceCut(ctx context.Context, cut *listedCut, backup backupState) (action cutAction, err error) {
	err = retry.OnError(conflictRetries, changedOrGone, func() error {
		if cut.stale {
			if err := l.reread(ctx, cut); err != nil {
				return err
			}
		}
		cut.stale = true
		var reason string
		action, reason = decideCut(cut.cutObjects, backup, time.Now())
		return l.actOnCut(ctx, cut.cutObjects, action, reason)
	})
	return action, err
}

func (l *Ledger) actOnCut(ctx context.Context, cut cutObjects, action cutAction, reason string) error {
	switch action {
	case deleteSnapshotOnly:
		return l.store.deleteSnapshot(ctx, cut.snapshot, reason)
	case detachCut:
		err := l.patch(ctx, cut.content, func(content *Content) {
			content.Spec.DeletionPolicy = Retain
			// A snapshot controller whose cache still says Delete would otherwise remove the content at once.
			controllerutil.AddFinalizer(content, contentFinalizer)
		})
		if err != nil {
			return err
		}
		return l.store.deleteSnapshot(ctx, cut.snapshot, reason)
	case destroyCut:
		if len(MembersOf(cut.content)) > 0 && cut.content.DeletionTimestamp == nil {
			return l.adoptGroupCut(ctx, cut.content)
		}
		if err := destroy.SetContentPolicyToDelete(ctx, l.store, cut.content, prepareDestruction, reason); err != nil {
			return err
		}
		if cut.snapshot != nil {
			if err := l.store.deleteSnapshot(ctx, cut.snapshot, reason); err != nil {
				return err
			}
		}
		// Nothing else deletes the content if the snapshot went first, or if the controller's copy still says Retain.
		return destroy.Content(ctx, l.store, cut.content, reason)
	case nudgeSidecar:
		return l.patch(ctx, cut.content, nudge)
	}
	return nil
}

// nudge makes the driver's sidecar look at a deleted content again.
func nudge(content *Content) {
	markBeingDeleted(content)
	annotate(content, keys.Nudged, time.Now().UTC().Format(time.RFC3339))
}
