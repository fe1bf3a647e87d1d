package holds

import (
	"slices"
	"strings"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
)

// member reads a content from words: its name, use and noted policy, then its role and any flags.
func member(words string) Member {
	fields := strings.Fields(words)
	has := func(flag string) bool { return slices.Contains(fields[3:], flag) }
	m := Member{
		Name: fields[0], Use: Use(fields[1]), Noted: snapshotv1.DeletionPolicy(fields[2]), Policy: Retain,
		Tracked: !has("unmarked"), Held: has("held"), Terminating: has("terminating"), Unreadable: has("newer"), Lost: has("lost"),
	}
	for _, role := range []Role{RoleCut, RoleRestored, RoleWorking, RoleAnchor} {
		if has(string(role)) {
			m.Role = role
		}
	}
	if has("unmarked") || has("in-force") {
		m.Policy = m.Noted
	}
	if has("blocked") || has("lost") {
		m.Blocker = "blocked"
	}
	return m
}

func TestDecide(t *testing.T) {
	for _, c := range []struct {
		name, contents string
		outcome        Outcome
		steps          string
	}{
		{"no marks", "a dangling Delete unmarked", NotOurs, ""},
		{"newer marks", "a dangling Delete; b dangling Delete newer", NotOurs, ""},

		{"held and dangling", "a dangling Delete held", Held, ""},
		{"held, with a sibling that could destroy it", "a bound Delete held; b bound Delete unmarked", Held, "protect b"},
		{"held, with spares", "a dangling Delete held; b dangling Delete restored; c dangling Delete; d dangling Delete working held", Held, "drop b"},
		{"held, and only a spare says Retain", "a dangling Delete anchor held; b dangling Retain cut; c dangling Delete restored", Held, "drop c"},
		{"held, and its holder says so too", "a dangling Retain held; b dangling Retain restored", Held, "drop b"},
		{"held only by a content that is going", "a dangling Delete held terminating; b dangling Delete restored", Held, ""},
		{"held, with a spent working pair", "a dangling Delete cut held; b spent Delete working", Held, "retire b"},

		{"several", "a bound Delete in-force; b bound Delete restored; c dangling Delete", InUse, "protect a"},
		{"one bound and one coming", "a bound Delete; b coming Delete restored", InUse, ""},
		{"one that is leaving", "a leaving Delete; b dangling Delete", InUse, ""},
		{"only a working pair", "a dangling Delete cut; b bound Delete working", InUse, ""},

		{"one", "a dangling Delete; b bound Delete restored", HandedBack, "drop a, give-back b"},
		{"one, a round later", "b bound Delete restored in-force", HandedBack, "unmark b"},
		{"one, and Retain", "a dangling Retain; b bound Retain restored", HandedBack, "unmark a, unmark b"},
		{"one, beside a stranger's Retain", "a bound Delete; b dangling Retain unmarked", HandedBack, "note-retain a, unmark a"},
		{"one, beside a rebuilt anchor", "a bound Delete restored; b dangling Retain anchor", HandedBack, "note-retain a, drop b, unmark a"},

		{"none", "a dangling Delete; b dangling Delete restored", Destroyed, "protect a, drop b, destroy a"},
		{"none, and a cut beside its anchor", "a dangling Delete anchor; b dangling Delete cut", Destroyed, "protect b, drop a, destroy b"},
		{"none once the working pair goes", "a dangling Delete cut; b spent Delete working", Destroyed, "retire b"},
		{"none, and only one can reach storage", "a dangling Delete blocked; b dangling Delete restored", Destroyed, "protect b, drop a, destroy b"},
		{"none can reach storage", "a dangling Delete blocked", Blocked, ""},
		{"none, and gone from storage", "a dangling Delete anchor lost", Forgotten, "drop a"},
		{"none, and being destroyed", "a dangling Delete in-force terminating", Destroyed, ""},
		{"none, and Retain", "a dangling Retain restored; b dangling Retain", Kept, "protect b, drop a, unmark b"},
		{"none, and a stranger's Retain", "a dangling Delete cut; b dangling Retain unmarked", Kept, "protect b, drop a, unmark b"},
		{"none, and foreign", "a dangling Retain restored; b dangling Retain restored", Kept, "protect a, drop b, unmark a"},
	} {
		t.Run(c.name, func(t *testing.T) {
			var contents []Member
			for words := range strings.SplitSeq(c.contents, ";") {
				contents = append(contents, member(words))
			}
			verdict := Decide(contents)
			var steps []string
			for _, step := range verdict.Steps {
				steps = append(steps, string(step.Action)+" "+step.Content)
			}
			require.Equal(t, c.outcome, verdict.Outcome)
			require.Equal(t, c.steps, strings.Join(steps, ", "))
			require.NotEmpty(t, verdict.Reason)
		})
	}
}
