package retention

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
)

// Verdict is what becomes of a claim. It never both edits and deletes.
type Verdict struct {
	Phase Phase
	Set   string
	// Deadline is set in phase Waiting.
	Deadline time.Time
	Delete   bool
	// Edits are the annotations to write, as in a merge patch: nil removes one.
	Edits map[string]*string
	// Notice is due once the verdict is carried out.
	Notice Notice
}

// Notice is what to say in an Event and in the log. Its message goes after the object's name. The zero value says nothing.
type Notice struct {
	Reason, Message string
	Warning         bool
}

const (
	reasonInvalid   = "InvalidAnnotation"
	reasonCancelled = "WindowCancelled"
)

func notice(reason, format string, args ...any) Notice {
	return Notice{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func warning(reason, format string, args ...any) Notice {
	return Notice{Reason: reason, Message: fmt.Sprintf(format, args...), Warning: true}
}

// Decide is the one answer to "may this claim be deleted?". In doubt, it keeps.
func (p Policy) Decide(claim *corev1.PersistentVolumeClaim, scene *Scene, now time.Time) Verdict {
	stored, err := readState(claim)
	if claim.DeletionTimestamp != nil || !p.mayTouch(claim, stored) {
		return Verdict{}
	}
	if errors.Is(err, errNewer) {
		return Verdict{Phase: Blocked, Notice: warning(reasonInvalid, "is kept: %v", err)}
	}
	d := &decision{Policy: p, claim: claim, scene: scene, now: now, stored: stored}
	if why := d.whyUnmanaged(); why != "" {
		if stored == nil {
			return Verdict{}
		}
		// A deadline that nobody keeps up must not be there when the claim is managed again.
		return d.untrack(why)
	}
	if stored == nil && overrides.Paused(claim.Annotations) {
		return Verdict{Phase: Paused}
	}
	if set := scene.setThatMade(claim); set != nil {
		return d.withSet(set)
	}
	switch {
	case errors.Is(err, errDamaged):
		return Verdict{Phase: Blocked, Notice: warning(reasonInvalid, "is kept: %v", err)}
	case err != nil:
		return d.untrack(err.Error())
	}
	return d.withoutSet()
}

func (p Policy) mayTouch(claim *corev1.PersistentVolumeClaim, stored *state) bool {
	if id, marked := claim.Annotations[keys.CleanerController]; marked {
		return id == p.ControllerID
	}
	return stored == nil || stored.Controller == p.ControllerID
}

// decision has the facts about one claim while Decide works through them.
type decision struct {
	Policy
	claim  *corev1.PersistentVolumeClaim
	scene  *Scene
	now    time.Time
	stored *state
}

// whyUnmanaged says why retention must not manage the claim at all, or returns "".
func (d *decision) whyUnmanaged() string {
	if unmanaged, _ := overrides.Unmanaged(d.claim.Annotations); unmanaged {
		return "it is unmanaged"
	}
	if unmanaged, _ := overrides.Unmanaged(d.scene.namespace); unmanaged {
		return "its namespace is unmanaged"
	}
	if len(d.claim.OwnerReferences) > 0 {
		return "it has an owner reference"
	}
	return ""
}

func (d *decision) withSet(set *appsv1.StatefulSet) Verdict {
	if why := d.whyNotTracked(set); why != "" {
		return d.untrack(why)
	}
	next := newState(d.claim, set.Name)
	next.SetUID = set.UID
	next.Window, next.Problem = ownWindow(set)
	if phase, why := d.exemption(next); phase != Untracked {
		return d.trackWithoutWindow(next, phase, why)
	}
	return d.trackWithoutWindow(next, Active, fmt.Sprintf("StatefulSet %s exists", set.Name))
}

func (d *decision) withoutSet() Verdict {
	known := d.stored
	if known == nil {
		known = inheritedState(d.claim)
	}
	if known == nil {
		return d.untrack("no StatefulSet made it")
	}
	next := *known
	if d.scene.sets[next.Set] != nil || len(d.scene.byClaimPrefix[withoutOrdinal(d.claim.Name)]) > 0 {
		return d.untrack("a StatefulSet exists that could use a PVC of this name, and may not be the one that made it")
	}
	if last := d.scene.departed[next.Set]; last != nil {
		if !hasMade(last, d.claim) {
			return d.untrack(fmt.Sprintf("StatefulSet %s did not make it", last.Name))
		}
		if why := d.whyNotTracked(last); why != "" {
			return d.untrack(why)
		}
		next.Window, next.Problem = ownWindow(last)
		if next.SetUID != last.UID {
			// The set came and went since the window began.
			next.SetUID, next.Phase = last.UID, Active
		}
	}
	if pod := d.scene.pods.orphanOf[next.Set]; pod != "" {
		return d.untrack(fmt.Sprintf("pod %s of StatefulSet %s was orphaned", pod, next.Set))
	}
	// A later deadline is somebody's wish to keep the data, so only an earlier one is put back.
	shown, unreadable := shownDeadline(d.claim)
	next.Deadline = later(next.Deadline, shown)
	if phase, why := d.exemption(next); phase != Untracked {
		return d.trackWithoutWindow(next, phase, why)
	}
	if workload, needed := d.scene.neededBy[d.claim.Name]; needed {
		return d.keepFor(workload, next)
	}
	if pod := cmp.Or(d.scene.pods.mountedBy[d.claim.Name], d.scene.pods.podOf[next.Set]); pod != "" {
		return d.trackWithoutWindow(next, InUse, fmt.Sprintf("pod %s still exists", pod))
	}
	if next.Phase != Waiting || next.Controller != d.ControllerID || unreadable != nil {
		return d.startWindow(next, unreadable)
	}
	return d.continueWindow(next)
}

func (d *decision) exemption(next state) (Phase, string) {
	if _, err := overrides.Unmanaged(d.scene.namespace); err != nil {
		return exemption(d.claim.Annotations, fmt.Sprintf("on its namespace, %v", err))
	}
	return exemption(d.claim.Annotations, next.Problem)
}

func (d *decision) startWindow(next state, unreadable error) Verdict {
	window := d.Window
	if next.Window != "" {
		var err error
		if window, err = ParseDuration(next.Window); err != nil {
			return d.trackWithoutWindow(next, Blocked, err.Error())
		}
	}
	end := roundUp(d.now.Add(window))
	if window == 0 {
		end = d.now.Truncate(time.Second).UTC()
	}
	if unreadable != nil && window == 0 {
		// A new window of no length would turn the bad value into consent.
		return Verdict{Phase: Blocked, Set: next.Set, Notice: warning(reasonInvalid, "is kept: %v", unreadable)}
	}
	next.Phase, next.Deadline = Waiting, later(next.Deadline, end)
	verdict := d.moveTo(next)
	verdict.Notice = notice("WindowStarted", "will be deleted at %s: StatefulSet %s and its pods are gone. To save it, create the StatefulSet again, or run: holdfast claims keep -n %s %s",
		rfc3339(next.Deadline), next.Set, d.claim.Namespace, d.claim.Name)
	if unreadable != nil {
		verdict.Notice = warning(reasonInvalid, "will now be deleted at %s, since %v. To keep the PVC, set %s to true", rfc3339(next.Deadline), unreadable, keys.Keep)
	}
	return verdict
}

// continueWindow follows a running window. It is the only place that says Delete.
func (d *decision) continueWindow(next state) Verdict {
	verdict := d.moveTo(next)
	switch {
	case next.Deadline.After(d.stored.Deadline):
		verdict.Notice = notice("WindowExtended", "will be deleted at %s", rfc3339(next.Deadline))
	case len(verdict.Edits) == 0 && !d.now.Before(next.Deadline):
		verdict.Delete = true
		verdict.Notice = notice("WindowEnded", "was deleted: StatefulSet %s is gone, and the time to save it ended at %s", next.Set, rfc3339(next.Deadline))
	}
	return verdict
}

// trackWithoutWindow keeps a claim, and stops its window. Whenever one starts, it is a whole one.
func (d *decision) trackWithoutWindow(next state, phase Phase, why string) Verdict {
	next.Phase = phase
	verdict := d.moveTo(next)
	switch {
	case phase == Blocked:
		verdict.Notice = warning(reasonInvalid, "is kept: %s", why)
	case d.wasWaiting() && len(verdict.Edits) > 0:
		verdict.Notice = notice(reasonCancelled, "is no longer due for deletion: %s", why)
	}
	return verdict
}

// keepFor says which workload keeps the claim: unlike a pod, it may do so for good, and with nothing running.
func (d *decision) keepFor(workload Workload, next state) Verdict {
	why := fmt.Sprintf("the pod template of %s names it", workload)
	verdict := d.trackWithoutWindow(next, InUse, why)
	if len(verdict.Edits) == 0 {
		verdict.Notice = notice("StillInUse", "is kept, though StatefulSet %s is gone: %s. The countdown to its deletion starts when no workload names it", next.Set, why)
	}
	return verdict
}

// untrack removes the claim's retention state, so that it is never deleted unless a set adopts it again.
func (d *decision) untrack(why string) Verdict {
	verdict := Verdict{Edits: d.edits(nil)}
	switch {
	case len(verdict.Edits) == 0:
	case d.wasWaiting():
		verdict.Notice = notice(reasonCancelled, "is no longer tracked or due for deletion: %s", why)
	default:
		verdict.Notice = notice("Untracked", "is no longer tracked, and will not be deleted: %s", why)
	}
	return verdict
}

func (d *decision) wasWaiting() bool {
	if d.stored != nil {
		return d.stored.Phase == Waiting
	}
	return d.claim.Annotations[keys.CleanerDeadline] != ""
}

// moveTo returns the verdict that leaves a claim in a state.
func (d *decision) moveTo(next state) Verdict {
	next.Controller = d.ControllerID
	verdict := Verdict{Phase: next.Phase, Set: next.Set}
	wanted := map[string]string{keys.Retention: next.String(), keys.CleanerSet: next.Set, keys.CleanerController: next.Controller}
	if next.Phase == Waiting {
		verdict.Deadline, wanted[keys.CleanerDeadline] = next.Deadline, rfc3339(next.Deadline)
	}
	verdict.Edits = d.edits(wanted)
	if _, moved := verdict.Edits[keys.Retention]; moved || len(verdict.Edits) == 0 {
		return verdict
	}
	if next.Phase == Paused {
		// A paused claim's state still follows its set, but nothing is put back.
		verdict.Edits = nil
		return verdict
	}
	verdict.Notice = warning("DriftCorrected", "had its retention annotations edited, and they were put back. To keep the PVC, set %s to true", keys.Keep)
	return verdict
}

// edits returns the merge patch that leaves exactly the wanted ones of stateKeys.
func (d *decision) edits(wanted map[string]string) map[string]*string {
	var edits map[string]*string
	for _, key := range stateKeys {
		have, has := d.claim.Annotations[key]
		want, wants := wanted[key]
		if has == wants && have == want {
			continue
		}
		if edits == nil {
			edits = map[string]*string{}
		}
		edits[key] = nil
		if wants {
			edits[key] = &want
		}
	}
	return edits
}
