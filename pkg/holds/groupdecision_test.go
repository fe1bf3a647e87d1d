package holds

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAGroupGoesWhenNoMemberIsNeededAndNeverBefore(t *testing.T) {
	content := func(name string, role Role, use Use) Member {
		return Member{Name: name, Role: role, Use: use, Policy: Retain, Noted: Delete, Tracked: true}
	}
	with := func(member Member, edit func(*Member)) Member {
		edit(&member)
		return member
	}
	unneeded, bound := content("group", RoleCut, Dangling), content("group", RoleUser, Bound)
	idleMember := Dependent{Member: content("data", RoleCut, Dangling)}
	part := Dependent{Member: content("data", RoleUser, Bound), Part: true}
	working := Dependent{Member: content("working", RoleWorking, Bound)}
	for name, test := range map[string]struct {
		group      Member
		dependents []Dependent
		outcome    Outcome
		steps      []Step
	}{
		"nothing needs it":                  {unneeded, []Dependent{idleMember}, Destroyed, []Step{{Destroy, "group"}}},
		"its members' contents have gone":   {unneeded, nil, Destroyed, []Step{{Destroy, "group"}}},
		"a backup holds it":                 {with(unneeded, func(m *Member) { m.Held = true }), []Dependent{idleMember}, Held, nil},
		"a backup holds only a member":      {unneeded, []Dependent{{Member: with(idleMember.Member, func(m *Member) { m.Held = true })}}, InUse, nil},
		"a claim waits for a member":        {unneeded, []Dependent{idleMember, working}, InUse, nil},
		"a member is about to be bound":     {unneeded, []Dependent{{Member: content("new", RoleRestored, Coming)}}, InUse, nil},
		"a member is still being deleted":   {unneeded, []Dependent{{Member: content("data", RoleUser, Leaving), Part: true}}, InUse, nil},
		"a member was Retain":               {unneeded, []Dependent{{Member: with(idleMember.Member, func(m *Member) { m.Noted = Retain })}}, Kept, []Step{{Unmark, "group"}}},
		"a newer release marked a member":   {unneeded, []Dependent{{Member: with(idleMember.Member, func(m *Member) { m.Unreadable = true })}}, NotOurs, nil},
		"only its own members use it":       {bound, []Dependent{part}, HandedBack, []Step{{GiveBack, "group"}}},
		"another snapshot is on a member":   {bound, []Dependent{part, working}, InUse, nil},
		"it was handed back a moment early": {with(bound, func(m *Member) { m.Policy = Delete }), []Dependent{part, working}, InUse, []Step{{Protect, "group"}}},
		"it has no marks":                   {with(bound, func(m *Member) { m.Tracked, m.Policy = false, Delete }), []Dependent{working}, NotOurs, nil},
		"an old backup holds only a member": {with(bound, func(m *Member) { m.Tracked, m.Policy = false, Delete }), []Dependent{{Member: with(part.Member, func(m *Member) { m.Held = true })}}, InUse, []Step{{Protect, "group"}}},
		"a member turned Retain just now":   {with(bound, func(m *Member) { m.Policy = Delete }), []Dependent{{Member: with(part.Member, func(m *Member) { m.Noted = Retain }), Part: true}}, HandedBack, []Step{{NoteRetain, "group"}}},
		"its cut is still bound":            {content("group", RoleCut, Spent), []Dependent{{Member: content("data", RoleCut, Leaving), Part: true}}, InUse, []Step{{Retire, "group"}}},
	} {
		t.Run(name, func(t *testing.T) {
			verdict := DecideGroup([]Member{test.group}, test.dependents)
			require.Equal(t, test.outcome, verdict.Outcome, verdict.Reason)
			require.Equal(t, test.steps, verdict.Steps)
		})
	}
}

func TestAMemberIsNeverDestroyedByItself(t *testing.T) {
	verdict := Decide([]Member{{Name: "data", Role: RoleCut, Use: Dangling, Policy: Retain, Noted: Delete, Tracked: true, Group: "group"}})
	require.Equal(t, WithGroup, verdict.Outcome)
	require.Equal(t, []Step{{Drop, "data"}}, verdict.Steps)
}

func TestACutsMemberThatTheControllerWillNeverLetGoIsRetired(t *testing.T) {
	member := &Snapshot{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now()), Finalizers: []string{memberFinalizer}}}
	entry := Entry{Member: Member{Role: RoleCut}, Content: &Content{}, Snapshot: member}
	require.Equal(t, Spent, useOf(entry, false))

	entry.Role = RoleUser
	require.Equal(t, Leaving, useOf(entry, false), "a user's is not Holdfast's to touch")

	entry.Role, member.Status = RoleCut, &snapshotv1.VolumeSnapshotStatus{VolumeGroupSnapshotName: new("group")}
	require.Equal(t, Leaving, useOf(entry, false))
}

// The marks outlive releases, so these values never change.
func TestAMembersMarksHaveAVersionThatTheLastReleaseLeavesAlone(t *testing.T) {
	content := &Content{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle": "group-1"}}}
	content.Spec.DeletionPolicy = Delete
	putHold(content, Hold{ID: "1", Backup: "velero/nightly"})
	require.Equal(t, map[string]string{"holdfast.dev/tracked": "2"}, content.Labels)
	require.Equal(t, map[string]string{
		"groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle": "group-1",
		"holdfast.dev/hold.1": "velero/nightly", "holdfast.dev/noted-policy": "Delete", "holdfast.dev/revision": "1",
	}, content.Annotations)
	require.True(t, marksAreReadable(content))
}
