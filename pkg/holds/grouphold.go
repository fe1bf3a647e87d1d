package holds

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// holdGroupsOf holds the group of each content that is a member of one, and returns an error for each content.
func (l *Ledger) holdGroupsOf(ctx context.Context, hold Hold, contents []*Content) (GroupContents, []error) {
	errs := make([]error, len(contents))
	index, err := l.ListGroupContents(ctx)
	var holders []*Content
	for _, content := range contents {
		if holder := index.holder(content); holder != nil && !slices.Contains(holders, holder) {
			holders = append(holders, holder)
		}
	}
	// Hold leaves the new state in each content, which may be one that is being deleted.
	held := make([]*Content, len(holders))
	for i, holder := range holders {
		held[i] = holder.DeepCopy()
	}
	var holdErrs []error
	if len(held) > 0 {
		holdErrs = l.groups.Hold(ctx, hold, held)
	}
	for i, content := range contents {
		switch holder := index.holder(content); {
		case err != nil:
			errs[i] = err
		case holder != nil:
			errs[i] = holdErrs[slices.Index(holders, holder)]
		case len(index[HandleOf(content)]) > 0, GroupOf(content) != "" && l.groupsAreServed(ctx):
			errs[i] = ErrGroupNotHeld
		}
	}
	return index, errs
}

// groupsAreServed is true in doubt. A member can be restored where they are not, and nothing there can destroy its group.
func (l *Ledger) groupsAreServed(ctx context.Context) bool {
	return !kube.NotServed(l.groups.store.List(ctx, &snapshotv1.VolumeSnapshotContentList{}, client.Limit(1)))
}

// secureGroup is Secure for a member's group. Without the group API nothing here can destroy the group, and nothing needs its content.
func (l *Ledger) secureGroup(ctx context.Context, hold Hold, member records.Storage, wanted func(context.Context) error) error {
	if member.Group == nil || l.groups == nil {
		return nil
	}
	_, err := l.groups.Secure(ctx, hold, member.OfGroup(), wanted)
	if err != nil && !kube.NotServed(err) {
		return fmt.Errorf("holding its group: %w", err)
	}
	return nil
}

// confirmGroup makes sure that nobody who has not seen a member's new content can destroy its group.
// knownMember says that a content of the member names a group.
func (l *Ledger) confirmGroup(ctx context.Context, content *Content, knownMember bool) error {
	if l.groups == nil {
		return nil
	}
	index, err := l.ListGroupContents(ctx)
	if err != nil {
		return err
	}
	contents := index[HandleOf(content)]
	if len(contents) == 0 && !knownMember {
		return nil
	}
	alive, err := l.groups.retainSiblings(ctx, contents, "")
	if err == nil && alive == 0 {
		return ErrGroupNotHeld
	}
	return err
}

// announceGroup makes a content for another cluster's group if there is none: until one has the handle, no member turns ready.
func (l *Ledger) announceGroup(ctx context.Context, member records.Storage) error {
	if member.Group == nil || l.groups == nil {
		return nil
	}
	index, err := l.ListGroupContents(ctx)
	if err != nil || len(index[Handle{Driver: member.Driver, ID: member.Handle}]) > 0 {
		return err
	}
	err = client.IgnoreAlreadyExists(l.groups.create(ctx, l.groups.newAnchor("", member.OfGroup())))
	if err != nil && !kube.NotServed(err) {
		return fmt.Errorf("making a VolumeGroupSnapshotContent for its group: %w", err)
	}
	return nil
}

// HoldGroupCut holds the group that a backup has just cut, with its members' contents by the name of their claims.
// The members come first: once the group has the marks of a cut, one without a hold counts as left behind.
func (l *Ledger) HoldGroupCut(ctx context.Context, hold Hold, group *Content, members map[string]*Content) error {
	claims := slices.Sorted(maps.Keys(members))
	errs := kube.Each(l.workers, len(claims), func(i int) error { return l.HoldCut(ctx, hold, members[claims[i]], claims[i]) })
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return l.groups.HoldCut(ctx, hold, group, "")
}

// adoptGroupCut gives a group that no backup recorded the marks of a cut with no hold. DecideGroup then destroys it,
// once it has seen that nothing needs a member. It conflicts if the group's content has changed since it was read.
func (l *Ledger) adoptGroupCut(ctx context.Context, group *Content) error {
	err := l.patch(ctx, group, func(content *Content) {
		trackAndRetain(content)
		markAsCut(content)
	})
	if err != nil {
		return err
	}
	handle := HandleOf(group)
	_, err = l.members.Settle(ctx, SettleOptions{Only: func(other Handle) bool { return other == handle }, Patience: adoptionPatience})
	return err
}

// adoptionPatience is short, as a pod may be frozen meanwhile. Whoever settles next does the rest.
const adoptionPatience = 2 * time.Second
