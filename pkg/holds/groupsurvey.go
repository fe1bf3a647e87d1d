package holds

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// SurveyWithGroups is Survey, followed by a Standing for each group. only accepts a group with any of its
// members, and then all of them. Where groups are not served or may not be read, there are none.
func (l *Ledger) SurveyWithGroups(ctx context.Context, only func(Handle) bool) ([]Standing, error) {
	// Groups are read first. Whoever starts to need a member after the members were read writes to the group's contents, or has a hold.
	var ofGroups []Standing
	err := l.ifGroupsAreVisible(func(ledger *Ledger) (err error) {
		ofGroups, err = ledger.surveyOwn(ctx, nil, ledger.findInList)
		return err
	})
	if err != nil {
		return nil, err
	}
	ofGroups = slices.DeleteFunc(ofGroups, func(group Standing) bool { return !group.acceptedBy(only) })
	groupOf := map[Handle]int{}
	for i, group := range ofGroups {
		for _, member := range group.MemberHandles() {
			groupOf[member] = i
		}
	}
	find := l.find
	// A group's verdict rests on members that may have no content to confirm the index with.
	if only == nil || len(ofGroups) > 0 {
		find = l.findInList
	}
	standings, err := l.surveyOwn(ctx, func(handle Handle) bool {
		_, isMember := groupOf[handle]
		return isMember || only == nil || only(handle)
	}, find)
	if err != nil {
		return nil, err
	}
	for i := range standings {
		if at, isMember := groupOf[standings[i].Handle]; isMember {
			standings[i].joinGroup(ofGroups[at])
			ofGroups[at].Members = append(ofGroups[at].Members, standings[i])
		}
	}
	for i := range ofGroups {
		ofGroups[i].Verdict = ofGroups[i].Without()
	}
	return append(standings, ofGroups...), nil
}

// joinGroup judges a member again, with what only its group's contents say.
func (s *Standing) joinGroup(group Standing) {
	groupIsCut := slices.ContainsFunc(group.Entries, func(entry Entry) bool { return entry.Role == RoleCut })
	s.GroupPolicy = Retain
	if slices.ContainsFunc(group.Entries, func(entry Entry) bool { return exposed(entry.Member) }) {
		s.GroupPolicy = Delete
	}
	for i := range s.Entries {
		entry := &s.Entries[i]
		entry.Group = group.Handle.ID
		madeByController := entry.Content.Spec.Source.VolumeHandle != nil
		neverMarked := entry.Role == RoleUser && entry.Content.Labels[keys.CutFor] == "" && !metav1.HasAnnotation(entry.Content.ObjectMeta, keys.Kept)
		if groupIsCut && madeByController && neverMarked {
			// Its backup stopped before it marked it. Its policy is only a copy of what the group had just then.
			entry.Role, entry.Noted, entry.Tracked = RoleCut, Delete, true
			entry.Use = useOf(*entry, isOverdue(entry.Content))
		}
	}
	s.Verdict = s.Without()
}

// Group returns the handle of the group that a snapshot is a member of, or "".
func (s Standing) Group() string {
	for _, entry := range s.Entries {
		if entry.Group != "" {
			return entry.Group
		}
	}
	return ""
}

// MemberHandles returns the handles of a group's members, whether or not they have contents.
func (s Standing) MemberHandles() []Handle {
	var members []Handle
	for _, entry := range s.Entries {
		for _, member := range MembersOf(entry.Content) {
			if !slices.Contains(members, member) {
				members = append(members, member)
			}
		}
	}
	return members
}

// acceptedBy reports whether a filter accepts the handle, or a member of its group. Nil accepts all.
func (s Standing) acceptedBy(filter func(Handle) bool) bool {
	return filter == nil || filter(s.Handle) || slices.ContainsFunc(s.MemberHandles(), filter)
}

// dependentsWithout returns the contents of a group's members as they would be if some holds were released.
func (s Standing) dependentsWithout(ids []string) []Dependent {
	var dependents []Dependent
	for _, member := range s.Members {
		for _, entry := range member.Entries {
			dependents = append(dependents, Dependent{Member: entry.without(ids), Part: s.owns(entry)})
		}
	}
	return dependents
}

// owns leaves out working pairs, which the snapshot controller also attaches to a VolumeGroupSnapshot of their group.
func (s Standing) owns(member Entry) bool {
	if member.Snapshot == nil || member.Role == RoleWorking {
		return false
	}
	owner := groups.OwnerOf(member.Snapshot)
	return owner != nil && slices.ContainsFunc(s.Entries, func(group Entry) bool {
		return group.Snapshot != nil && group.Snapshot.UID == owner.UID && group.Snapshot.Namespace == member.Snapshot.Namespace
	})
}
