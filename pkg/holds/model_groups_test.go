package holds_test

import (
	"context"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// The model keeps group objects in a second cluster, in the shape in which a groups.View shows them.
func newCluster(seed uint64) *cluster {
	shared := &world{stored: map[string]bool{}, groupOf: map[string]string{}, overlooked: map[string]bool{}, inspectPatches: seed%100 == 0, listsGroups: seed%2 == 0}
	singles := &cluster{world: shared}
	singles.groups = &cluster{world: shared, singles: singles}
	return singles
}

func (c connection) ofGroups() connection { return connection{cluster: c.groups, alive: c.alive} }

// wayToGroups passes through any wrapper that the product puts around a connection.
type wayToGroups struct {
	meta.RESTMapper
	groups connection
}

func (c connection) RESTMapper() meta.RESTMapper { return wayToGroups{groups: c.ofGroups()} }

var groupClaims = []string{"data", "log"}

// finishGroupCut is the driver's part.
func (c *cluster) finishGroupCut(group *holds.Content) {
	var members []string
	for range groupClaims {
		member := "member" + c.next()
		c.stored[member], c.groupOf[member], members = true, holds.HandleOf(group).ID, append(members, member)
	}
	groups.SetMembers(group, members)
}

// makeMembers is the snapshot controller's. Each member's content copies the policy that the group's has just then.
// Members are named after the start of their group's name, so that a rebind finds the users'.
func (c *cluster) makeMembers(group *holds.Snapshot, groupContent *holds.Content) {
	for i, handle := range groups.Members(groupContent) {
		member := &holds.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: group.Namespace, Name: group.Name[:4] + "-" + handle, OwnerReferences: ownedBy(group)}}
		member.Spec.Source.PersistentVolumeClaimName, member.Spec.VolumeSnapshotClassName = &groupClaims[i], new(string(groupContent.Spec.DeletionPolicy))
		c.singles.addSnapshot(member)
		content := c.singles.beginCut(named(c.singles.snapshotList, member.Namespace, member.Name))
		content.Annotations = map[string]string{holds.GroupHandleKey: holds.HandleOf(groupContent).ID}
		content.Status = &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: &handle}
	}
	group.Status.ReadyToUse = new(true)
}

func ownedBy(group *holds.Snapshot) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: groups.APIGroup + "/v1", Kind: groups.SnapshotKind.Kind, Name: group.Name, UID: group.UID}}
}

// ownerOf returns a member's VolumeGroupSnapshot while that exists.
func (c *cluster) ownerOf(snapshot *holds.Snapshot) *holds.Snapshot {
	owner := groups.OwnerOf(snapshot)
	if owner == nil {
		return nil
	}
	if group := named(c.groups.snapshotList, snapshot.Namespace, owner.Name); group != nil && group.UID == owner.UID {
		return group
	}
	return nil
}

// deleteGroupSnapshot takes the members along. The snapshot controller deletes them before it lets the group go.
func (c *cluster) deleteGroupSnapshot(group *holds.Snapshot) {
	markDeleted(group)
	for _, member := range c.singles.snapshotList {
		if c.singles.ownerOf(member) == group {
			markDeleted(member)
		}
	}
}

// deleteFromStorage frees a group with all its members. A member goes by itself only if the sidecar does not know that it is one.
func (w *world) deleteFromStorage(content *holds.Content) {
	handle := holds.HandleOf(content).ID
	if w.groupOf[handle] != "" && (w.listsGroups || content.Spec.Source.VolumeHandle != nil) {
		return
	}
	delete(w.stored, handle)
	for member, group := range w.groupOf {
		if group == handle {
			delete(w.stored, member)
		}
	}
}

// spreadOverGroups makes a group needed with any of its members, and then all of them.
func (w *world) spreadOverGroups(needs map[string]string) map[string]string {
	for member, group := range w.groupOf {
		if needs[member] != "" {
			needs[group] = needs[member]
		}
	}
	for member, group := range w.groupOf {
		if needs[group] != "" && needs[member] == "" {
			needs[member] = "its group"
		}
	}
	return needs
}

func (h *history) takeGroupSnapshot(namespace string) {
	group := &holds.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "user" + h.next()}}
	group.Spec.Source.PersistentVolumeClaimName, group.Spec.VolumeSnapshotClassName = new(""), new(pick(h, classes))
	h.log = append(h.log, "group snapshot "+kube.Name(group)+" "+*group.Spec.VolumeSnapshotClassName)
	h.groups.addSnapshot(group)
	group = named(h.groups.snapshotList, namespace, group.Name)
	content := h.groups.beginCut(group)
	h.groups.finishCut(content)
	h.groups.makeMembers(group, content)
	if *group.Spec.VolumeSnapshotClassName == "Retain" {
		h.retained = append(h.retained, holds.HandleOf(content).ID)
	}
}

func (a actor) cutGroup(ctx context.Context, backup *modelBackup, namespace, class string) {
	view := a.ofGroups()
	cut := &holds.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: holds.CutGenerateName(backup.hold.ID) + a.next()}}
	cut.Spec.Source.PersistentVolumeClaimName, cut.Spec.VolumeSnapshotClassName = new(""), &class
	if view.Create(ctx, cut) != nil {
		return
	}
	var group *holds.Content
	members := map[string]*holds.Content{}
	for patience := 12; len(members) == 0 && patience > 0; patience-- {
		group, _ = kube.Find[holds.Content](ctx, view, "", "groupsnapcontent-"+string(cut.UID))
		for _, member := range a.snapshotList {
			if owner := a.ownerOf(member); group != nil && hasHandle(group) && owner != nil && owner.UID == cut.UID && a.contentOf(member) != nil {
				members[ptr.Deref(member.Spec.Source.PersistentVolumeClaimName, "")] = a.contentOf(member).DeepCopy()
			}
		}
	}
	if len(members) < len(groupClaims) || a.ledger.HoldGroupCut(ctx, backup.hold, group, members) != nil {
		_ = a.ledger.Groups().Abandon(ctx, cut)
		return
	}
	storage := holds.Describe(members["data"], "here")
	storage.Cut, storage.Group, backup.claim = true, holds.DescribeGroup(group), &storage
	_ = destroy.Snapshot(ctx, view, cut, "it is held")
}

// restoreGroup returns the owner for a restored member. A member whose group does not come back is left out.
func (a actor) restoreGroup(name, namespace string, member records.Storage, bind func(*holds.Ledger, holds.Pair) error) []metav1.OwnerReference {
	if named(a.groups.snapshotList, namespace, name) == nil {
		_ = bind(a.ledger.Groups(), holds.Pair{Snapshot: metav1.ObjectMeta{Name: name}, Storage: member.OfGroup()})
	}
	if group := named(a.groups.snapshotList, namespace, name); group != nil && group.DeletionTimestamp == nil {
		return ownedBy(group)
	}
	return nil
}

func (c *cluster) allContents() []*holds.Content {
	return slices.Concat(c.contentList, c.groups.contentList)
}
