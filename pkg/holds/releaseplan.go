package holds

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

// releasePatience is how long a release waits for a driver that makes no progress.
const releasePatience = 20 * time.Second

// ReleaseRequest is what a person asks to have released.
type ReleaseRequest struct {
	// Namespace narrows it to the handles of one namespace.
	Namespace string
	// Backups names backups that no longer exist, by name, namespace/name or hold id.
	Backups []string
	Destroy bool
	// VolumeHolds are the holds on PersistentVolumes. A backup may have no others.
	VolumeHolds []Hold
}

// VolumeHoldsToDrop returns those of the backups that are named. Call it once PlanRelease has accepted the names.
func (r ReleaseRequest) VolumeHoldsToDrop(backups Backups) []Hold {
	var ids []string
	for _, name := range r.Backups {
		// A backup that holds no volume is no error here.
		ofName, _ := idsOfMissingBackups([]string{name}, r.VolumeHolds, backups)
		ids = append(ids, ofName...)
	}
	return slices.DeleteFunc(slices.Clone(r.VolumeHolds), func(hold Hold) bool { return !slices.Contains(ids, hold.ID) })
}

// Release is what becomes of one handle, or of one cut that a backup did not finish.
type Release struct {
	Item
	// Dropping has the holds that go.
	Dropping []Hold  `json:"dropping"`
	Outcome  Outcome `json:"outcome"`
	Reason   string  `json:"reason"`
	// Withheld says that nothing is done, since it would destroy storage and that was not asked for.
	Withheld bool   `json:"withheld"`
	Error    string `json:"error,omitempty"`

	cut        *listedCut
	cutsBackup backupState
}

// PlanRelease says what Decide allows now, and changes nothing.
func (l *Ledger) PlanRelease(ctx context.Context, request ReleaseRequest, backups Backups) ([]Release, error) {
	standings, err := l.SurveyWithGroups(ctx, nil)
	if err != nil {
		return nil, err
	}
	cuts, _, err := l.listCuts(ctx)
	if err != nil {
		return nil, err
	}
	err = l.ifGroupsAreVisible(func(groups *Ledger) error {
		ofGroups, _, err := groups.listCuts(ctx)
		cuts = append(cuts, ofGroups...)
		return err
	})
	if err != nil {
		return nil, err
	}
	known := slices.Clone(request.VolumeHolds)
	for _, standing := range standings {
		known = append(known, standing.Holds()...)
	}
	for _, cut := range cuts {
		known = append(known, namelessHold(cut.id))
	}
	ids, err := idsOfMissingBackups(request.Backups, known, backups)
	if err != nil {
		return nil, err
	}
	plan := slices.Concat(planHandles(standings, request.Namespace, ids, backups), planCuts(cuts, request.Namespace, ids, backups, time.Now()))
	for i := range plan {
		plan[i].Withheld = !request.Destroy && (plan[i].reachesStorage() || groupReachesStorage(plan, plan[i].Item))
	}
	return plan, nil
}

// reachesStorage counts a blocked handle, which whoever settles next destroys once its blocker has gone.
func (r Release) reachesStorage() bool { return r.Outcome == Destroyed || r.Outcome == Blocked }

// groupReachesStorage reports whether a plan destroys the group that a snapshot is a member of.
func groupReachesStorage(plan []Release, member Item) bool {
	group := Handle{Driver: member.Driver, ID: member.Group, IsGroup: true}
	return member.Group != "" && slices.ContainsFunc(plan, func(release Release) bool { return release.Handle == group && release.reachesStorage() })
}

// planHandles says what becomes of the tracked handles without the holds that have one of the ids.
func planHandles(standings []Standing, namespace string, ids []string, backups Backups) []Release {
	var plan []Release
	for _, standing := range standings {
		dropping := slices.DeleteFunc(standing.Holds(), func(hold Hold) bool { return !slices.Contains(ids, hold.ID) })
		verdict := standing.Without(ids...)
		changes := len(dropping)+len(verdict.Steps) > 0 || verdict.Outcome == Blocked
		if verdict.Outcome != NotOurs && standing.In(namespace) && changes {
			plan = append(plan, Release{Item: standing.Item(backups), Dropping: append([]Hold{}, dropping...), Outcome: verdict.Outcome, Reason: verdict.Reason})
		}
	}
	return plan
}

// planCuts says what becomes of the cuts that were never held. ids are the backups that the person says no longer exist.
func planCuts(cuts []listedCut, namespace string, ids []string, backups Backups, now time.Time) []Release {
	var plan []Release
	for _, cut := range cuts {
		if namespace != "" && namespace != cut.name.Namespace || cut.content != nil && Tracked(cut.content) {
			continue
		}
		backup := stateOf(backups[cut.id])
		if slices.Contains(ids, cut.id) {
			backup = backupGaveUp
		} else if backups[cut.id] == nil {
			// It is not running, but may still be in the bucket.
			backup = backupMayRestore
		}
		action, reason := decideCut(cut.cutObjects, backup, now)
		if action == leaveCut {
			continue
		}
		item := Item{Namespace: cut.name.Namespace, Name: cut.name.Name, State: StateDangling, BoundTo: []string{}, Holds: []HoldInfo{}, Contents: []string{}}
		item.IsGroup = cut.ofGroup
		if cut.snapshot != nil {
			item.State, item.BoundTo = StateBound, []string{cut.name.String()}
		}
		outcome := Destroyed
		if action == deleteSnapshotOnly && cut.content != nil && cut.content.Spec.DeletionPolicy == Retain {
			outcome, reason = Kept, reason+". Its VolumeSnapshot goes, and its policy is Retain"
		}
		plan = append(plan, Release{Item: item, Dropping: []Hold{}, Outcome: outcome, Reason: reason, cut: &cut, cutsBackup: backup})
	}
	return plan
}

// idsOfMissingBackups decides which holds a person may release: those of a backup that is missing, or being deleted.
func idsOfMissingBackups(names []string, known []Hold, backups Backups) ([]string, error) {
	var ids []string
	for _, name := range names {
		var missing, existing []string
		for _, hold := range known {
			if hold.ID != name && hold.Backup != name && !strings.HasSuffix(hold.Backup, "/"+name) {
				continue
			}
			backup := backups[hold.ID]
			if backup != nil && backup.Status.Phase != velerov1.BackupPhaseDeleting {
				existing = append(existing, kube.Name(backup))
			} else if !slices.Contains(missing, hold.ID) {
				missing = append(missing, hold.ID)
			}
		}
		switch {
		case len(missing) > 1:
			return nil, fmt.Errorf("%d missing backups are named %s. Pass the hold id of each that you mean: %s", len(missing), name, strings.Join(missing, ", "))
		case len(missing) == 0 && len(existing) > 0:
			return nil, fmt.Errorf("backup %s still exists. To release its holds, run: velero backup delete", existing[0])
		case len(missing) == 0:
			return nil, fmt.Errorf("no snapshot is held by a backup named %q. See: holdfast snapshots list", name)
		}
		ids = append(ids, missing...)
	}
	return ids, nil
}

// CarryOutRelease does what a plan says, judging each handle afresh, and notes each error in the plan.
// It destroys no handle for which the plan showed something else.
func (l *Ledger) CarryOutRelease(ctx context.Context, plan []Release) error {
	planned := map[Handle]*Release{}
	var ids []string
	for i := range plan {
		switch release := &plan[i]; {
		case release.Withheld:
		case release.cut != nil:
			// The person may have taken long to answer.
			release.cut.stale = true
			if err := l.ledgerOf(Handle{IsGroup: release.cut.ofGroup}).removeCut(ctx, *release.cut, release.cutsBackup); err != nil {
				release.Error = err.Error()
			}
		default:
			planned[release.Handle] = release
			for _, hold := range release.Dropping {
				ids = append(ids, hold.ID)
			}
		}
	}
	slices.Sort(ids)
	for _, id := range slices.Compact(ids) {
		if _, err := l.Release(ctx, id, func(handle Handle) bool { return planned[handle] == nil }); err != nil {
			return err
		}
	}
	standings, err := l.Settle(ctx, SettleOptions{
		Only: func(handle Handle) bool { return planned[handle] != nil }, Patience: releasePatience,
		KeepStorage: func(handle Handle) bool { return planned[handle] == nil || !planned[handle].reachesStorage() },
	})
	for handle, release := range planned {
		i := slices.IndexFunc(standings, func(s Standing) bool { return s.Handle == handle })
		if i < 0 && release.Outcome == Blocked && err == nil {
			release.Outcome, release.Reason = Destroyed, "no backup and no snapshot needs it"
		}
		if i < 0 {
			continue
		}
		trouble := standings[i].Trouble()
		if now := standings[i].Verdict; trouble == nil && now.Outcome != release.Outcome {
			trouble = errors.New("it changed since the plan was made: " + now.Reason)
		}
		if trouble != nil {
			release.Error = trouble.Error()
		}
	}
	return err
}
