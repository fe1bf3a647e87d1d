package holds

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// groupHandleKey is external-snapshotter's annotation on a member's content. Holdfast puts it on those that it makes or holds.
const groupHandleKey = "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle"

// ErrGroupNotHeld means that a snapshot is a member of a group whose content is missing, or being deleted.
var ErrGroupNotHeld = fmt.Errorf("%w: it is a member of a group whose VolumeGroupSnapshotContent has gone or is going", ErrGoing)

// GroupOf returns the handle of the group that a content's snapshot is a member of, or "" if the content does not say.
func GroupOf(content *Content) string { return content.Annotations[groupHandleKey] }

// KindOf returns the kind of a content, as messages name it.
func KindOf(content *Content) string { return cmp.Or(content.Kind, "VolumeSnapshotContent") }

// Groups returns the Ledger of group snapshots. To it, a Content is a VolumeGroupSnapshotContent, a Snapshot is
// a VolumeGroupSnapshot, and a Storage comes from Storage.OfGroup. Only restoring or cutting a whole group needs it:
// holding, releasing and settling a member see to its group.
func (l *Ledger) Groups() *Ledger { return l.groups }

// ledgerOf returns the Ledger that writes a handle's contents.
func (l *Ledger) ledgerOf(handle Handle) *Ledger {
	if handle.IsGroup && l.groups != nil {
		return l.groups
	}
	return l
}

// ifGroupsAreVisible calls work on the Ledger of groups, if l is not that already. A cluster may lack
// their API, and the roles of earlier releases lack the rights: then groups stay as they are.
func (l *Ledger) ifGroupsAreVisible(work func(*Ledger) error) error {
	if l.groups == nil {
		return nil
	}
	if err := work(l.groups); !apierrors.IsForbidden(err) {
		return err
	}
	return nil
}

// GroupContents has the contents of each member's group, by the member's handle.
type GroupContents map[Handle][]*Content

// ListGroupContents returns none where groups are not served, or may not be read.
func (l *Ledger) ListGroupContents(ctx context.Context) (GroupContents, error) {
	index := GroupContents{}
	return index, l.ifGroupsAreVisible(func(ledger *Ledger) error {
		contents, err := ledger.store.contents(ctx)
		if err != nil {
			return fmt.Errorf("reading the groups: %w", err)
		}
		for _, content := range contents {
			for _, member := range MembersOf(content) {
				index[member] = append(index[member], content)
			}
		}
		return nil
	})
}

// MembersOf returns the handles of the snapshots in a group content's group.
func MembersOf(group *Content) []Handle {
	if !HandleOf(group).IsGroup {
		return nil
	}
	var members []Handle
	for _, id := range groups.Members(group) {
		members = append(members, Handle{Driver: group.Spec.Driver, ID: id})
	}
	return members
}

// Describe is Describe with the content's group, if it has one.
func (g GroupContents) Describe(content *Content, cluster string) records.Storage {
	storage := Describe(content, cluster)
	if group := g.holder(content); group != nil {
		storage.Group = DescribeGroup(group)
	}
	return storage
}

// DescribeGroup returns the record of a group content.
func DescribeGroup(group *Content) *records.Group {
	storage := Describe(group, "")
	return &records.Group{
		Handle: storage.Handle, Members: groups.Members(group), Content: storage.Content,
		Class: storage.Class, Policy: storage.Policy, DeletionSecret: storage.DeletionSecret,
	}
}

// holder returns the group content that takes the holds on a member, or nil: that of the member's own namespace if it can.
func (g GroupContents) holder(member *Content) *Content {
	staying := slices.DeleteFunc(slices.Clone(g[HandleOf(member)]), func(group *Content) bool { return group.DeletionTimestamp != nil })
	for _, group := range staying {
		if group.Spec.VolumeSnapshotRef.Namespace == member.Spec.VolumeSnapshotRef.Namespace && group.Annotations[beingDeletedKey] == "" {
			return group
		}
	}
	if len(staying) == 0 {
		return nil
	}
	return staying[0]
}

// noteGroup tells a new content of its group: a member's gets the group's handle, and a group's gets its members.
func (l *Ledger) noteGroup(content *Content, group *records.Group) {
	switch {
	case group == nil:
	case l.members == nil:
		noteMembership(content, group.Handle)
	default:
		groups.SetMembers(content, group.Members)
	}
}

// create creates a content. A group's gets a class that exists here, as the sidecar never confirms one whose class is missing.
func (l *Ledger) create(ctx context.Context, content *Content) error {
	recorded := content.Spec.VolumeSnapshotClassName
	if l.members == nil || recorded == nil {
		return l.store.createContent(ctx, content)
	}
	var classes snapshotv1.VolumeSnapshotClassList
	if err := l.store.List(ctx, &classes); err != nil {
		return err
	}
	content.Spec.VolumeSnapshotClassName = nil
	for _, class := range classes.Items {
		if class.Driver == content.Spec.Driver && (class.Name == *recorded || content.Spec.VolumeSnapshotClassName == nil) {
			content.Spec.VolumeSnapshotClassName = &class.Name
		}
	}
	return l.store.createContent(ctx, content)
}
