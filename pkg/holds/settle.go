package holds

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// SettleOptions narrows what Settle does.
type SettleOptions struct {
	// Only limits the handles that are looked at. Nil means all. A group and its members are looked at together.
	Only func(Handle) bool
	// KeepStorage picks handles that are left alone if their verdict is Destroyed.
	KeepStorage func(Handle) bool
	// Patience is how long to wait for controllers and the driver while nothing moves.
	Patience time.Duration
	// Await limits the handles that are waited for. Nil means all.
	Await func(Handle) bool
	// Report hears of every step that was taken, from any goroutine.
	Report func(Standing, Step)
}

// Settle carries out Decide's verdicts until there is nothing left to do, and returns how the tracked handles stand, groups too.
func (l *Ledger) Settle(ctx context.Context, options SettleOptions) ([]Standing, error) {
	run := settling{ledger: l, options: options, standings: map[Handle]Standing{}, failed: map[Handle]error{}, rounds: map[Handle]int{}}
	inMotion, err := run.takeAllSteps(ctx, options.Only)
	// Each time that something moves, the patience starts again.
	for moved := true; err == nil && moved && inMotion > 0 && options.Patience > 0; {
		deadline, before := time.Now().Add(options.Patience), inMotion
		run.tookSteps = false
		err = settlePauses.DelayFunc().Until(ctx, false, true, func(ctx context.Context) (done bool, err error) {
			isLast := !time.Now().Before(deadline)
			// The last look does not go by the watch, which may have stalled.
			changed, err := run.mayHaveMoved(ctx, !isLast)
			if err == nil && len(changed) > 0 {
				inMotion, err = run.takeAllSteps(ctx, Among(changed))
			}
			moved = run.tookSteps || inMotion != before
			return moved || isLast, err
		})
	}
	if err != nil {
		return nil, err
	}
	return slices.SortedFunc(maps.Values(run.standings), byHandle), nil
}

// Among returns a filter that accepts some handles.
func Among(handles map[Handle]bool) func(Handle) bool {
	return func(handle Handle) bool { return handles[handle] }
}

// settlePauses are short at first, since most drivers delete at once.
var settlePauses = wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt}

// settling is one call of Settle.
type settling struct {
	ledger  *Ledger
	options SettleOptions
	// standings has each handle as it was last read. One that has come to rest is not read again.
	standings map[Handle]Standing
	// failed has the handles that were given up on, and rounds how often each had steps to take.
	failed    map[Handle]error
	rounds    map[Handle]int
	tookSteps bool
}

// takeAllSteps reads some handles, and returns once no verdict has a step, with the number of handles that are worth waiting for.
func (s *settling) takeAllSteps(ctx context.Context, only func(Handle) bool) (inMotion int, _ error) {
	for {
		read, err := s.ledger.SurveyWithGroups(ctx, only)
		if err != nil {
			return 0, err
		}
		maps.DeleteFunc(s.standings, func(_ Handle, standing Standing) bool { return standing.acceptedBy(only) })
		var due []Standing
		stepped := map[Handle]bool{}
		for _, standing := range read {
			standing.Err = s.failed[standing.Handle]
			s.standings[standing.Handle] = standing
			if standing.Verdict.Outcome == NotOurs {
				delete(s.standings, standing.Handle)
			} else if s.isDue(standing) {
				due, stepped[standing.Handle] = append(due, standing), true
			}
		}
		if len(due) == 0 {
			return s.countAwaited(), nil
		}
		s.takeSteps(ctx, due)
		only = Among(stepped)
	}
}

func (s *settling) isLeftAlone(standing Standing) bool {
	return standing.Err != nil || standing.Verdict.Outcome == Destroyed && s.options.KeepStorage != nil && s.options.KeepStorage(standing.Handle)
}

func (s *settling) isDue(standing Standing) bool {
	// The members' contents go first. Without their group's, some would pass for a user's.
	afterMembers := standing.Verdict.Outcome == Destroyed && slices.ContainsFunc(standing.Members, s.canStep)
	return len(standing.Verdict.Steps) > 0 && !s.isLeftAlone(standing) && !afterMembers
}

func (s *settling) countAwaited() (count int) {
	for _, standing := range s.standings {
		if standing.InMotion() && !s.isLeftAlone(standing) && standing.acceptedBy(s.options.Await) {
			count++
		}
	}
	return count
}

// mayHaveMoved returns the handles in motion that are worth reading again. With a watch, those that only wait for the driver are not.
func (s *settling) mayHaveMoved(ctx context.Context, trustWatch bool) (map[Handle]bool, error) {
	moving := map[Handle]bool{}
	for handle, standing := range s.standings {
		if standing.InMotion() && !s.isLeftAlone(standing) {
			moving[handle] = true
		}
	}
	if s.ledger.store.watch == nil || !trustWatch {
		return moving, nil
	}
	asBefore := func(known *outline, entry Entry) bool {
		return entry.Use != Leaving && (sameVersion(known, entry) || known.terminating && entry.Terminating)
	}
	return moving, s.ledger.look(ctx, func(x *index) {
		maps.DeleteFunc(moving, func(handle Handle, _ bool) bool { return x.shows(s.standings[handle], asBefore) })
	})
}

func (s *settling) canStep(standing Standing) bool {
	return len(standing.Verdict.Steps) > 0 && s.failed[standing.Handle] == nil
}

func (s *settling) takeSteps(ctx context.Context, due []Standing) {
	s.tookSteps = true
	unconfirmed := make([]error, len(due))
	if due[0].byName {
		unconfirmed = s.ledger.confirm(ctx, due)
	}
	errs := kube.Each(s.ledger.workers, len(due), func(i int) error {
		if unconfirmed[i] != nil {
			return unconfirmed[i]
		}
		return s.ledger.ledgerOf(due[i].Handle).carryOut(ctx, due[i], s.options.Report)
	})
	for i, err := range errs {
		handle := due[i].Handle
		s.rounds[handle]++
		if err != nil && !changedOrGone(err) {
			s.failed[handle] = err
		} else if s.rounds[handle] > maxConflicts {
			s.failed[handle] = fmt.Errorf("something else keeps changing the contents of snapshot %s", handle.ID)
		}
	}
}

// InMotion reports whether a controller or the driver still has something to finish for the handle.
func (s Standing) InMotion() bool {
	return slices.ContainsFunc(s.Entries, func(e Entry) bool {
		return e.Terminating || e.Use == Leaving || s.Verdict.Outcome == Blocked && !statusHasHandle(e.Content)
	})
}

// MayChangeUnseen reports whether a handle's verdict can change with no change to its contents, its VolumeSnapshots or
// their claims: a grace runs out, a Secret appears, or a volume goes.
func (s Standing) MayChangeUnseen() bool {
	return s.Verdict.Outcome == Blocked || s.InMotion() ||
		slices.ContainsFunc(s.Entries, func(e Entry) bool { return e.Use == Coming || e.Role == RoleWorking || e.Severable })
}

func (l *Ledger) carryOut(ctx context.Context, standing Standing, report func(Standing, Step)) error {
	for _, step := range standing.Verdict.Steps {
		entry := standing.Entries[slices.IndexFunc(standing.Entries, func(e Entry) bool { return e.Name == step.Content })]
		if err := l.act(ctx, step.Action, entry, standing.Verdict.Reason); err != nil {
			return fmt.Errorf("%s %s: %s: %w", KindOf(entry.Content), step.Content, step.Action, err)
		}
		if report != nil {
			report(standing, step)
		}
	}
	return nil
}

// act never retries: a conflict means that the verdict is out of date.
func (l *Ledger) act(ctx context.Context, action Action, entry Entry, reason string) error {
	content := entry.Content
	switch action {
	case Protect:
		return l.patch(ctx, content, trackAndRetain)
	case NoteRetain:
		return l.patch(ctx, content, func(content *Content) {
			trackAndRetain(content)
			annotate(content, keys.NotedPolicy, string(Retain))
		})
	case GiveBack:
		if NotedPolicy(content) == Delete {
			return destroy.SetContentPolicyToDelete(ctx, l.store, content, nil, reason)
		}
		return l.patch(ctx, content, func(content *Content) { content.Spec.DeletionPolicy = Retain })
	case Unmark:
		return l.patch(ctx, content, unmark)
	case Retire:
		if isStranded(entry.Snapshot) {
			return destroy.Finalizers(ctx, l.store, entry.Snapshot, []string{memberFinalizer}, "nothing else would remove it")
		}
		if entry.claim != nil {
			if err := l.store.finishVolume(ctx, content, entry.claim); err != nil {
				return err
			}
		}
		return l.store.deleteSnapshot(ctx, entry.Snapshot, "the VolumeSnapshot has done its work")
	case Drop:
		return l.drop(ctx, content, reason)
	case Destroy:
		err := destroy.SetContentPolicyToDelete(ctx, l.store, content, func(content *Content) {
			trackAndRetain(content)
			prepareDestruction(content)
		}, reason)
		if err != nil {
			return err
		}
		return destroy.Content(ctx, l.store, content, reason)
	}
	return fmt.Errorf("unknown action %q", action)
}

func (l *Ledger) drop(ctx context.Context, content *Content, reason string) error {
	isPrepared := Tracked(content) && content.Spec.DeletionPolicy == Retain && content.Annotations[beingDeletedKey] != ""
	if !isPrepared {
		err := l.patch(ctx, content, func(content *Content) {
			trackAndRetain(content)
			markBeingDeleted(content)
		})
		if err != nil {
			return err
		}
	}
	return destroy.Content(ctx, l.store, content, reason)
}

// markBeingDeleted does not count on the snapshot controller. The sidecar
// lets go of a content that was ever bound only if it has this annotation.
func markBeingDeleted(content *Content) { annotate(content, beingDeletedKey, "yes") }

// prepareDestruction also adds the finalizer, without which the sidecar never hears of a deletion.
func prepareDestruction(content *Content) {
	markBeingDeleted(content)
	delete(content.Annotations, keys.Nudged)
	if content.DeletionTimestamp == nil {
		controllerutil.AddFinalizer(content, contentFinalizer)
	}
}
