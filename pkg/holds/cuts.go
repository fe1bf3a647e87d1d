package holds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/types"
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
	cuts, _, err := l.listCuts(ctx)
	if err != nil {
		return err
	}
	cuts = slices.DeleteFunc(cuts, func(cut listedCut) bool { return cut.id != id })
	errs := kube.Each(l.workers, len(cuts), func(i int) error { return l.removeCut(ctx, cuts[i], backupGaveUp) })
	return errors.Join(append(errs, l.ifGroupsAreVisible(func(groups *Ledger) error { return groups.AbandonCuts(ctx, id) }))...)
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
// With nothing to remove it makes two lists, two more where groups are served, and no write.
func (l *Ledger) SweepCuts(ctx context.Context, options SweepOptions) error {
	return errors.Join(l.sweepOwnCuts(ctx, options), l.ifGroupsAreVisible(func(groups *Ledger) error { return groups.sweepOwnCuts(ctx, options) }))
}

func (l *Ledger) sweepOwnCuts(ctx context.Context, options SweepOptions) error {
	cuts, contents, err := l.listCuts(ctx)
	if err != nil {
		return err
	}
	cuts = slices.DeleteFunc(cuts, func(cut listedCut) bool {
		action, _ := decideCut(cut.cutObjects, backupGaveUp, time.Now())
		return action == leaveCut || cut.id == options.Except
	})
	if len(cuts) == 0 {
		return nil
	}
	objects, err := backups.List(ctx, l.store, options.VeleroNamespace)
	if err != nil {
		return err
	}
	index := IndexBackups(objects, contents, options.VeleroNamespace)
	return errors.Join(kube.Each(l.workers, len(cuts), func(i int) error {
		cut, backup := cuts[i], stateOf(index[cuts[i].id])
		action, reason := decideCut(cut.cutObjects, backup, time.Now())
		if action == leaveCut {
			return nil
		}
		if options.Log != nil {
			options.Log.Infof("Snapshot %s: %s: %s", cut.name, action, reason)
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
	snapshots, err := l.store.snapshots(ctx)
	var cuts []*Snapshot
	for i := range snapshots {
		if CutFor(&snapshots[i]) != "" && snapshots[i].DeletionTimestamp == nil {
			cuts = append(cuts, &snapshots[i])
		}
	}
	return cuts, err
}

// listedCut is a cut as it was last read.
type listedCut struct {
	cutObjects
	// id is its backup's hold id. name and uid are its VolumeSnapshot's, which may have gone.
	id   string
	name types.NamespacedName
	uid  types.UID
	// stale says that a decision was made on these objects, so the next needs them read again.
	stale bool
	// ofGroup says that it is a VolumeGroupSnapshot.
	ofGroup bool
}

// contentName is how the snapshot controller names a new content, before any status says so.
func (c listedCut) contentName() string {
	if c.ofGroup {
		return "groupsnapcontent-" + string(c.uid)
	}
	return "snapcontent-" + string(c.uid)
}

// listCuts finds cuts by their VolumeSnapshots, and by their contents where those have gone. It also returns all contents.
func (l *Ledger) listCuts(ctx context.Context) ([]listedCut, []*Content, error) {
	// Contents are read first. A snapshot that is missing afterwards has gone for good, rather than not come yet.
	contents, err := l.store.contents(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("listing VolumeSnapshotContents: %w", err)
	}
	snapshots, err := l.store.snapshots(ctx)
	if kube.NotServed(err) {
		return nil, contents, nil
	}
	if err != nil {
		return nil, nil, fmt.Errorf("listing VolumeSnapshots: %w", err)
	}
	var cuts []listedCut
	hasSnapshot := map[types.UID]bool{}
	for i := range snapshots {
		snapshot := &snapshots[i]
		if id := CutFor(snapshot); id != "" {
			cuts = append(cuts, listedCut{cutObjects: cutObjects{snapshot: snapshot}, id: id, name: client.ObjectKeyFromObject(snapshot), uid: snapshot.UID})
		}
		hasSnapshot[snapshot.UID] = true
	}
	byName := map[string]*Content{}
	for _, content := range contents {
		byName[content.Name] = content
		ref := content.Spec.VolumeSnapshotRef
		if id := contentWasCutFor(content); id != "" && GroupOf(content) == "" && !hasSnapshot[ref.UID] {
			cuts = append(cuts, listedCut{id: id, name: types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}, uid: ref.UID})
		}
	}
	groups := groupByHandle(contents)
	for i := range cuts {
		cut := &cuts[i]
		cut.ofGroup = l.members != nil
		cut.content = byName[cut.contentName()]
		cut.sharesHandle = cut.content != nil && len(groups[HandleOf(cut.content)]) > 1
	}
	return cuts, contents, nil
}

func (l *Ledger) reread(ctx context.Context, cut *listedCut) error {
	content, err := l.store.content(ctx, cut.contentName())
	if err != nil {
		return err
	}
	snapshot, err := l.store.snapshot(ctx, cut.name, cut.uid)
	if err != nil {
		return err
	}
	cut.cutObjects = cutObjects{snapshot: snapshot, content: content}
	if content == nil || !statusHasHandle(content) {
		return nil
	}
	groups, err := l.contentsByHandle(ctx)
	cut.sharesHandle = slices.ContainsFunc(groups[HandleOf(content)], func(other *Content) bool { return other.Name != content.Name })
	return err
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
		return l.patch(ctx, cut.content, func(content *Content) {
			markBeingDeleted(content)
			annotate(content, keys.Nudged, time.Now().UTC().Format(time.RFC3339))
		})
	}
	return nil
}
