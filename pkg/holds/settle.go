package holds

import (
	"context"
	"fmt"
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
	run := settling{ledger: l, options: options, failed: map[Handle]error{}, rounds: map[Handle]int{}}
	standings, inMotion, err := run.takeAllSteps(ctx)
	// Each time that something moves, the patience starts again.
	for moved := true; err == nil && moved && inMotion > 0 && options.Patience > 0; {
		deadline, before := time.Now().Add(options.Patience), inMotion
		run.tookSteps = false
		err = settlePauses.DelayFunc().Until(ctx, false, true, func(ctx context.Context) (done bool, err error) {
			standings, inMotion, err = run.takeAllSteps(ctx)
			moved = run.tookSteps || inMotion != before
			return moved || !time.Now().Before(deadline), err
		})
	}
	return standings, err
}

// settlePauses are short at first, since most drivers delete at once.
var settlePauses = wait.Backoff{Duration: 20 * time.Millisecond, Factor: 2, Cap: time.Second, Steps: math.MaxInt}

// settling is one call of Settle.
type settling struct {
	ledger  *Ledger
	options SettleOptions
	// failed has the handles that were given up on, and rounds how often each had steps to take.
	failed    map[Handle]error
	rounds    map[Handle]int
	tookSteps bool
}

// takeAllSteps returns once no verdict has a step, with the number of handles that are worth waiting for.
func (s *settling) takeAllSteps(ctx context.Context) (standings []Standing, inMotion int, err error) {
	for {
		standings, err = s.ledger.SurveyWithGroups(ctx, s.options.Only)
		if err != nil {
			return nil, 0, err
		}
		standings = slices.DeleteFunc(standings, func(standing Standing) bool { return standing.Verdict.Outcome == NotOurs })
		due, inMotion := s.sort(standings)
		if len(due) == 0 {
			return standings, inMotion, nil
		}
		s.takeSteps(ctx, due)
	}
}

// sort picks the handles that have steps to take, counts those to wait for, and notes the error of each that failed.
func (s *settling) sort(standings []Standing) (due []Standing, inMotion int) {
	for i, standing := range standings {
		standings[i].Err = s.failed[standing.Handle]
		spared := standing.Verdict.Outcome == Destroyed && s.options.KeepStorage != nil && s.options.KeepStorage(standing.Handle)
		switch {
		case standings[i].Err != nil, spared:
		case standing.Verdict.Outcome == Destroyed && slices.ContainsFunc(standing.Members, s.canStep):
			// The members' contents go first. Without their group's, some would pass for a user's.
		case len(standing.Verdict.Steps) > 0:
			due = append(due, standing)
		case standing.InMotion() && standing.acceptedBy(s.options.Await):
			inMotion++
		}
	}
	return due, inMotion
}

func (s *settling) canStep(standing Standing) bool {
	return len(standing.Verdict.Steps) > 0 && s.failed[standing.Handle] == nil
}

func (s *settling) takeSteps(ctx context.Context, due []Standing) {
	s.tookSteps = true
	errs := kube.Each(s.ledger.workers, len(due), func(i int) error {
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
		err := l.patch(ctx, content, func(content *Content) {
			trackAndRetain(content)
			markBeingDeleted(content)
		})
		if err != nil {
			return err
		}
		return destroy.Content(ctx, l.store, content, reason)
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
