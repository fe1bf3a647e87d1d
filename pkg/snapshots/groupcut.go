package snapshots

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// GroupRequest names the claims to snapshot at one instant: all in a namespace that have a label.
type GroupRequest struct {
	Namespace, LabelKey, LabelValue, Class string
	// Volumes has the volume handle of each of those claims, by the claim's name.
	Volumes map[string]string
}

// GroupCut is a group that storage has taken, and that its backup holds. It may still be uploading.
type GroupCut struct {
	// Cut has the VolumeGroupSnapshot and its content.
	Cut
	// Members has each claim's snapshot, by the claim's name.
	Members map[string]Cut
}

// Storage returns the record of a claim's snapshot in the given cluster.
func (g GroupCut) Storage(claim, cluster string) records.Storage {
	storage := holds.Describe(g.Members[claim].Content, cluster)
	storage.Cut, storage.Group = true, holds.DescribeGroup(g.Content)
	return storage
}

// forGroups returns a Cutter to which a snapshot is a VolumeGroupSnapshot.
func (c Cutter) forGroups() Cutter {
	c.Client, c.Ledger = groups.NewWatchingView(c.Client), c.Ledger.Groups()
	return c
}

// CutGroup snapshots claims at one instant, and returns as soon as the application may write again.
func (c Cutter) CutGroup(ctx context.Context, request GroupRequest) (GroupCut, error) {
	ofGroups := c.forGroups()
	group := c.newSnapshot(request.Namespace, request.Class)
	groups.Select(group, request.LabelKey, request.LabelValue)
	if err := ofGroups.submit(ctx, group); err != nil {
		return GroupCut{}, fmt.Errorf("creating a VolumeGroupSnapshot: %w", err)
	}
	cut, err := c.awaitAndHoldGroup(ctx, request, group)
	if err != nil {
		return GroupCut{}, errors.Join(err, ofGroups.Ledger.Abandon(ctx, group))
	}
	return cut, nil
}

func (c Cutter) awaitAndHoldGroup(ctx context.Context, request GroupRequest, created *holds.Snapshot) (GroupCut, error) {
	taken, err := c.forGroups().awaitGroupMoment(ctx, created)
	if err != nil {
		return GroupCut{}, err
	}
	cut, err := c.readGroupCut(ctx, taken)
	if err != nil {
		return GroupCut{}, err
	}
	contents := map[string]*holds.Content{}
	for claim, volume := range request.Volumes {
		member, found := cut.Members[claim]
		if !found || ptr.Deref(member.Content.Spec.Source.VolumeHandle, "") != volume {
			return GroupCut{}, fmt.Errorf("%s lost its label, or was replaced, while the group was being taken", claim)
		}
		contents[claim] = member.Content
	}
	if len(holds.MembersOf(cut.Content)) != len(contents) {
		return GroupCut{}, errors.New("another claim got their label while the group was being taken")
	}
	return cut, c.Ledger.HoldGroupCut(ctx, c.Hold, cut.Content, contents)
}

const groupFeatureGate = "--feature-gates=CSIVolumeGroupSnapshot=true"

// awaitGroupMoment is awaitMoment for a cluster that may have the group CRDs, and nothing that acts on them.
func (c Cutter) awaitGroupMoment(ctx context.Context, created *holds.Snapshot) (*holds.Snapshot, error) {
	waiting, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	noticing, stop := context.WithTimeout(waiting, ignoredAfter)
	defer stop()
	_, err := kube.Follow(noticing, c.Client, created, func(group *holds.Snapshot) bool { return group == nil || group.Status != nil })
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, errors.New("the snapshot controller did not act on their VolumeGroupSnapshot. It may need " + groupFeatureGate)
	}
	var cause string
	takenAtLastLook := false
	taken, err := c.awaitMoment(waiting, created, func(content *holds.Content) bool {
		switch {
		case content.Status == nil && !holds.BeingCreated(content):
			cause = "the driver's sidecar did not act on their VolumeGroupSnapshotContent. It may need " + groupFeatureGate
		case takenAtLastLook && !c.UntilReady:
			cause = "the snapshot controller did not make a VolumeSnapshot for each of them. See its log, and the namespace's quota"
		}
		takenAtLastLook = holds.HandleOf(content).ID != ""
		return cause != ""
	})
	if errors.Is(err, errGaveUp) {
		return nil, errors.New(cause)
	}
	return taken, err
}

// readGroupCut reads a group that storage has taken. The snapshot controller makes the members before it says so.
func (c Cutter) readGroupCut(ctx context.Context, group *holds.Snapshot) (GroupCut, error) {
	content, err := ContentOf(ctx, c.forGroups().Client, group)
	if err != nil {
		return GroupCut{}, err
	}
	if content == nil || holds.HandleOf(content).ID == "" {
		return GroupCut{}, errors.New("their VolumeGroupSnapshotContent has no handle")
	}
	listed, err := holds.ListSnapshots(ctx, c.Client, group.Namespace)
	if err != nil {
		return GroupCut{}, err
	}
	cut := GroupCut{Cut: Cut{Snapshot: group, Content: content}, Members: map[string]Cut{}}
	for i := range listed {
		snapshot := &listed[i]
		if owner := groups.OwnerOf(snapshot); owner == nil || owner.UID != group.UID {
			continue
		}
		member, err := ContentOf(ctx, c.Client, snapshot)
		if err != nil {
			return GroupCut{}, err
		}
		// A tenant can write an owner on any VolumeSnapshot, so it is the contents that count.
		if member != nil && member.Spec.Source.VolumeHandle != nil && slices.Contains(holds.MembersOf(content), holds.HandleOf(member)) {
			cut.Members[ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, "")] = Cut{Snapshot: snapshot, Content: member}
		}
	}
	return cut, nil
}

// Ready reports whether storage has made the group and all its members ready.
func (g GroupCut) Ready() bool {
	for _, member := range g.Members {
		if !ContentReady(member.Content) {
			return false
		}
	}
	return Ready(g.Snapshot)
}

// FindGroupCut reads a group that this backup has cut. Its Snapshot is nil once FinishGroup has removed that.
func (c Cutter) FindGroupCut(ctx context.Context, namespace, name string) (GroupCut, error) {
	group, err := kube.Find[holds.Snapshot](ctx, c.forGroups().Client, namespace, name)
	if group == nil || group.DeletionTimestamp != nil {
		return GroupCut{}, err
	}
	cut, err := c.readGroupCut(ctx, group)
	if err == nil && holds.RoleOf(cut.Content) == holds.RoleUser {
		// Until a group is ready, the driver's sidecar keeps replacing all of its annotations with those in its cache.
		err = c.Ledger.Groups().HoldCut(ctx, c.Hold, cut.Content, "")
	}
	return cut, err
}

// WakeMember has the driver's sidecar look at a member that is not ready. When a group turns ready, the snapshot controller
// writes the members' first state over their statuses once more, and the sidecar would not notice for 15 minutes.
func (c Cutter) WakeMember(ctx context.Context, member *holds.Content) {
	if member != nil && holds.GroupOf(member) != "" && !ContentReady(member) {
		c.nudge(ctx, member)
	}
}

// FinishGroup removes the VolumeGroupSnapshot of a cut that is ready, and with it the members' VolumeSnapshots. The held contents stay.
func (c Cutter) FinishGroup(ctx context.Context, cut GroupCut) error {
	// A member that is deleted before its status names its group keeps a finalizer for ever.
	waiting, cancel := context.WithTimeout(ctx, ignoredAfter)
	defer cancel()
	for _, member := range cut.Members {
		_, err := kube.Await(waiting, c.Client, member.Snapshot.Namespace, member.Snapshot.Name, func(now *holds.Snapshot) bool {
			return now == nil || now.Status != nil && now.Status.VolumeGroupSnapshotName != nil
		})
		if err != nil {
			return fmt.Errorf("waiting for the snapshot controller to finish VolumeSnapshot %s: %w", kube.Name(member.Snapshot), err)
		}
	}
	ofGroups := c.forGroups()
	if err := client.IgnoreNotFound(destroy.Snapshot(ctx, ofGroups.Client, cut.Snapshot, "its backup holds the content")); err != nil {
		return err
	}
	group := records.Storage{Driver: cut.Content.Spec.Driver, Cut: true, Group: holds.DescribeGroup(cut.Content)}.OfGroup()
	namespace, gone := cut.Snapshot.Namespace, ofGroups.awaitDeletion(ctx, cut.Snapshot)
	errs := []error{ofGroups.keepHold(ctx, group, client.ObjectKey{Namespace: namespace}, gone)}
	for claim, member := range cut.Members {
		storage := cut.Storage(claim, "")
		storage.SourceVolume = holds.SourceVolumeOf(member.Content)
		gone := c.hurryDeletion(ctx, member.Snapshot)
		errs = append(errs, c.keepHold(ctx, storage, client.ObjectKey{Namespace: namespace, Name: claim}, gone))
	}
	return errors.Join(errs...)
}

// hurryDeletion waits for a member of a group that has gone, and reports whether it went. The snapshot
// controller found the group still there at its first try, and would back off for a second or more.
func (c Cutter) hurryDeletion(ctx context.Context, member *holds.Snapshot) bool {
	nudged := member.DeepCopy()
	kube.Annotate(nudged, keys.Nudged, time.Now().UTC().Format(time.RFC3339))
	if err := c.Client.Patch(ctx, nudged, client.MergeFrom(member)); err != nil {
		return apierrors.IsNotFound(err)
	}
	return c.awaitDeletion(ctx, nudged)
}
