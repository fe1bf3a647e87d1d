package holds

import (
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
)

// Use is how a content's VolumeSnapshot stands.
type Use string

// The uses. All but Dangling and Spent need the storage.
const (
	Bound Use = "bound"
	// Coming is about to be bound.
	Coming Use = "coming"
	// Leaving is being deleted, and may still be feeding a claim.
	Leaving Use = "leaving"
	// Spent is a VolumeSnapshot of Holdfast's own that has done its work.
	Spent    Use = "spent"
	Dangling Use = "dangling"
)

// Member is what Decide knows of one content.
type Member struct {
	Name string
	Role Role
	Use  Use
	// Policy is in force, and Noted is the one from before any hold.
	Policy, Noted snapshotv1.DeletionPolicy
	Tracked       bool
	// Unreadable marks are a newer release's.
	Unreadable  bool
	Held        bool
	Terminating bool
	// Blocker is why deleting this content would not reach storage.
	Blocker string
	// Lost says that the driver does not know the handle.
	Lost bool
	// Group is the handle of the group that the snapshot is a member of.
	Group string
	// Severable says that with policy Delete, the sidecar would ask the driver to delete this member out of its group.
	Severable bool
}

// Outcome is what becomes of a handle.
type Outcome string

// The outcomes.
const (
	// NotOurs has no marks that this release reads.
	NotOurs Outcome = "not-tracked"
	Held    Outcome = "held"
	// InUse stays Retain until at most one of its snapshots is left.
	InUse Outcome = "in-use"
	// HandedBack belongs to its one snapshot again.
	HandedBack Outcome = "handed-back"
	// Kept is needed by nothing, but its policy was Retain.
	Kept      Outcome = "kept"
	Destroyed Outcome = "destroyed"
	// Blocked is needed by nothing, and cannot be destroyed yet.
	Blocked Outcome = "blocked"
	// Forgotten is needed by nothing, and has already gone from storage.
	Forgotten Outcome = "forgotten"
	// WithGroup is needed by nothing, and stays in storage for as long as its group does.
	WithGroup Outcome = "with-group"
)

// Action is one write, or two that belong together.
type Action string

// The actions. Only Destroy reaches storage.
const (
	// Protect notes the policy and makes it Retain.
	Protect Action = "protect"
	// Retire deletes a spent VolumeSnapshot.
	Retire Action = "retire"
	// Drop deletes a content with policy Retain.
	Drop Action = "drop"
	// NoteRetain makes Retain the policy that the content ends with.
	NoteRetain Action = "note-retain"
	// GiveBack puts the noted policy in force.
	GiveBack Action = "give-back"
	Unmark   Action = "unmark"
	// Destroy deletes a content with policy Delete.
	Destroy Action = "destroy"
)

// Step is an action on a content.
type Step struct {
	Action  Action `json:"action"`
	Content string `json:"content"`
}

// Verdict is where a handle is headed, and the next steps there. They run in order, and stopping
// after any of them loses nothing. Decide again afterwards, until there are none.
type Verdict struct {
	Outcome Outcome `json:"outcome"`
	Reason  string  `json:"reason"`
	Steps   []Step  `json:"steps,omitempty"`
}

// Decide says what becomes of a handle, given all the contents that name it.
func Decide(contents []Member) Verdict {
	all := members(contents)
	if !all.has(tracked) {
		return Verdict{Outcome: NotOurs, Reason: "it has no marks of Holdfast's"}
	}
	if all.has(unreadable) {
		return Verdict{Outcome: NotOurs, Reason: "a newer Holdfast marked it"}
	}
	verdict := decideByNeed(all)
	if all.has(spent) {
		// The outcome stands, but nothing is dropped or destroyed under a snapshot that still exists.
		verdict.Steps = slices.Concat(all.that(exposed).do(Protect), all.that(spent).do(Retire))
	}
	return verdict
}

func decideByNeed(all members) Verdict {
	users, idle := all.that(needsStorage), all.that(isIdle)
	switch {
	case all.has(held):
		return Verdict{Held, "a backup holds it", slices.Concat(all.that(exposed).do(Protect), sparesBeside(all.that(held), idle).do(Drop))}
	case len(users) == 1 && canOwn(users[0]) && !all.that(unused).has(destroying):
		return handBack(users[0], idle)
	case len(users) == 1 && destroying(users[0]):
		return Verdict{Outcome: Destroyed, Reason: "its owner is deleting it"}
	case len(users) > 0:
		return Verdict{InUse, "snapshots still use it", all.that(exposed).do(Protect)}
	case all.has(destroying):
		return Verdict{Outcome: Destroyed, Reason: "the driver is deleting it"}
	case len(idle) == 0:
		return Verdict{Outcome: Kept, Reason: "its last content is being deleted, with policy Retain"}
	case idle.has(notedRetain):
		return keep(idle)
	case all.has(inGroup):
		// CSI forbids deleting a member by itself.
		return Verdict{WithGroup, "nothing needs it, and it goes with its group", idle.do(Drop)}
	}
	return destroyUnneeded(idle)
}

// sparesBeside returns the idle contents that the holders make needless. A wish to keep the snapshot is not dropped with one.
func sparesBeside(holders, idle members) members {
	switch {
	case !holders.has(staying):
		return nil
	case holders.that(staying).has(notedRetain):
		return idle.that(spare)
	}
	return idle.that(spare).except(notedRetain)
}

func handBack(owner Member, idle members) Verdict {
	var steps []Step
	reason := "its one snapshot gets policy " + string(owner.Noted) + " back"
	if owner.Noted == Delete && idle.has(notedRetain) {
		// Noted first, as the content that asked for Retain may be about to go.
		steps, owner.Policy, owner.Noted, owner.Tracked = []Step{{NoteRetain, owner.Name}}, Retain, Retain, true
		reason = "its one snapshot stays Retain, as another content asked"
	}
	steps = slices.Concat(steps, idle.except(usersRetain).do(Drop), idle.that(usersRetain).that(tracked).do(Unmark))
	if owner.Policy != owner.Noted {
		// The marks stay one more round: if the snapshot is deleted just now, they still lead here.
		steps = append(steps, Step{GiveBack, owner.Name})
	} else if owner.Tracked {
		steps = append(steps, Step{Unmark, owner.Name})
	}
	return Verdict{HandedBack, reason, steps}
}

func keep(idle members) Verdict {
	kept := idle.that(usersRetain)
	if len(kept) == 0 {
		kept = idle.that(notedRetain)[:1]
	}
	return Verdict{Kept, "nothing needs it, but its policy was Retain", slices.Concat(leaveOnly(kept, idle), kept.do(Unmark))}
}

func destroyUnneeded(idle members) Verdict {
	// Only on a cut's own content does the sidecar wait for storage to finish creating the snapshot before it deletes it.
	able := slices.Concat(idle.that(isCut), idle.except(isCut)).that(canDestroy)
	switch {
	case len(able) > 0:
		return Verdict{Destroyed, "no backup and no snapshot needs it", slices.Concat(leaveOnly(able[:1], idle), able[:1].do(Destroy))}
	case idle.has(lost):
		return Verdict{Forgotten, "it is no longer in storage", idle.do(Drop)}
	}
	return Verdict{Outcome: Blocked, Reason: idle[0].Blocker}
}

// leaveOnly writes to the survivors before it drops the rest. Two actors that chose
// different survivors then conflict, rather than each dropping the other's.
func leaveOnly(survivors, idle members) []Step {
	rest := idle.except(func(m Member) bool { return slices.Contains(survivors, m) })
	if len(rest) == 0 {
		return nil
	}
	return slices.Concat(survivors.do(Protect), rest.do(Drop))
}

func tracked(m Member) bool      { return m.Tracked }
func unreadable(m Member) bool   { return m.Unreadable }
func held(m Member) bool         { return m.Held }
func lost(m Member) bool         { return m.Lost }
func inGroup(m Member) bool      { return m.Group != "" }
func spent(m Member) bool        { return m.Use == Spent }
func staying(m Member) bool      { return !m.Terminating }
func unused(m Member) bool       { return m.Use == Dangling || m.Use == Spent }
func needsStorage(m Member) bool { return !unused(m) }
func isIdle(m Member) bool       { return unused(m) && staying(m) }
func exposed(m Member) bool      { return m.Policy != Retain }
func destroying(m Member) bool   { return m.Terminating && exposed(m) }
func notedRetain(m Member) bool  { return m.Noted != Delete }
func usersRetain(m Member) bool  { return m.Role == RoleUser && notedRetain(m) }
func spare(m Member) bool        { return m.Role != RoleUser && !m.Held }
func isCut(m Member) bool        { return m.Role == RoleCut }
func canDestroy(m Member) bool   { return m.Blocker == "" }

// canOwn excludes Holdfast's own snapshots: without marks, nothing would ever remove them. A severable member stays Retain.
func canOwn(m Member) bool {
	return m.Use == Bound && staying(m) && !m.Severable && (m.Role == RoleUser || m.Role == RoleRestored)
}

type members []Member

func (ms members) has(fact func(Member) bool) bool { return slices.ContainsFunc(ms, fact) }

func (ms members) except(fact func(Member) bool) members {
	return slices.DeleteFunc(slices.Clone(ms), fact)
}

func (ms members) that(fact func(Member) bool) members {
	return ms.except(func(m Member) bool { return !fact(m) })
}

func (ms members) do(action Action) []Step {
	var steps []Step
	for _, m := range ms {
		steps = append(steps, Step{action, m.Name})
	}
	return steps
}
