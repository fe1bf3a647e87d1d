package holds

import (
	"slices"
)

// Dependent is a content of one of a group's members.
type Dependent struct {
	Member
	// Part says that its VolumeSnapshot belongs to a VolumeGroupSnapshot of the group, and is deleted with it.
	Part bool
}

// DecideGroup says what becomes of a group, given all its contents and all those of its members.
// Deleting a group content with policy Delete destroys every member, whatever the policies of their own contents.
func DecideGroup(contents []Member, dependents []Dependent) Verdict {
	all := members(slices.Clone(contents))
	has := func(fact func(Member) bool) bool {
		return slices.ContainsFunc(dependents, func(d Dependent) bool { return fact(d.Member) })
	}
	if has(notedRetain) {
		// The member cannot be kept without its group.
		for i := range all {
			all[i].Noted = Retain
		}
	}
	verdict := Decide(all)
	stay := slices.Concat(all.that(exposed).do(Protect), all.that(spent).do(Retire))
	switch {
	case !all.has(tracked) && has(held) && all.that(staying).has(exposed):
		// Release 5f758f9 held a member, and not its group.
		return Verdict{InUse, "a backup holds one of its members", stay}
	case verdict.Outcome == NotOurs, verdict.Outcome == Held:
		return verdict
	case has(unreadable):
		return Verdict{Outcome: NotOurs, Reason: "a newer Holdfast marked one of its members"}
	case verdict.Outcome == Destroyed && len(verdict.Steps) == 0:
		// Its owner or the driver is deleting it already.
		return verdict
	case has(held):
		return Verdict{InUse, "a backup holds one of its members", stay}
	case slices.ContainsFunc(dependents, func(d Dependent) bool { return needsStorage(d.Member) && (!d.Part || verdict.Outcome != HandedBack) }):
		return Verdict{InUse, "a snapshot still uses one of its members", stay}
	}
	for i, step := range verdict.Steps {
		if step.Action == GiveBack && has(notedRetain) {
			verdict.Steps[i].Action = NoteRetain
		}
	}
	return verdict
}

// memberFinalizer keeps a member's VolumeSnapshot until its VolumeGroupSnapshot has gone.
const memberFinalizer = "snapshot.storage.kubernetes.io/volumesnapshot-in-group-protection"

// isStranded reports whether a member was deleted before its status named its group. The snapshot controller
// then never removes memberFinalizer, and the namespace could never go.
func isStranded(member *Snapshot) bool {
	if member == nil || member.DeletionTimestamp == nil || !slices.Contains(member.Finalizers, memberFinalizer) {
		return false
	}
	return member.Status == nil || member.Status.VolumeGroupSnapshotName == nil
}
