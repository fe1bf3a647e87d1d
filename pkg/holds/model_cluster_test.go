package holds_test

import (
	"fmt"
	"slices"
	"strconv"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// cluster is an API server, the snapshot controllers and storage, in memory. Slices keep it deterministic.
type cluster struct {
	contentList  []*holds.Content
	snapshotList []*holds.Snapshot
	// groups is set on the cluster of single snapshots, and singles on that of groups.
	groups, singles *cluster
	*world
}

// world is what single snapshots and groups have in common.
type world struct {
	claimList  []*corev1.PersistentVolumeClaim
	backupList []*velerov1.Backup
	eventList  []*corev1.Event
	stored     map[string]bool
	// groupOf has the handle of each member's group.
	groupOf map[string]string
	// listsGroups says that the driver tells the sidecar which group a pre-provisioned content is in.
	listsGroups bool
	// overlooked has the resourceVersions of contents that the sidecar does not look at until they change.
	overlooked map[string]bool
	serial     int
	// inspectPatches is slow, so only some histories have it.
	inspectPatches bool
}

func (c *cluster) next() string {
	c.serial++
	return strconv.Itoa(c.serial)
}

func named[T metav1.Object](objects []T, namespace, name string) (found T) {
	for _, object := range objects {
		if object.GetNamespace() == namespace && object.GetName() == name {
			return object
		}
	}
	return found
}

func without[T comparable](objects []T, gone T) []T {
	return slices.DeleteFunc(slices.Clone(objects), func(object T) bool { return object == gone })
}

func (c *cluster) newUID() types.UID {
	return types.UID(fmt.Sprintf("00000000-0000-0000-0000-%012s", c.next()))
}

func markDeleted(object metav1.Object) {
	if object.GetDeletionTimestamp() == nil {
		object.SetDeletionTimestamp(new(metav1.Now()))
	}
}

func hasHandle(content *holds.Content) bool {
	return content.Status != nil && content.Status.SnapshotHandle != nil
}

func (c *cluster) admit(object metav1.Object) {
	object.SetUID(c.newUID())
	object.SetResourceVersion(c.next())
	object.SetCreationTimestamp(metav1.Now())
}

func (c *cluster) addSnapshot(snapshot *holds.Snapshot) {
	c.admit(snapshot)
	c.snapshotList = append(c.snapshotList, snapshot.DeepCopy())
}

func (c *cluster) terminate(content *holds.Content) {
	markDeleted(content)
	content.ResourceVersion = c.next()
	if len(content.Finalizers) == 0 {
		c.contentList = without(c.contentList, content)
	}
}

func (c *cluster) contentOf(snapshot *holds.Snapshot) *holds.Content {
	for _, content := range c.contentList {
		if holds.BelongTogether(content, snapshot) {
			return content
		}
	}
	return nil
}

// chores returns each thing that a controller could do next, following external-snapshotter's rules.
func (c *cluster) chores() []func() {
	var chores []func()
	for _, snapshot := range c.snapshotList {
		if chore := c.snapshotChore(snapshot); chore != nil {
			chores = append(chores, chore)
		}
	}
	for _, content := range c.contentList {
		if chore := c.sidecarChore(content); chore != nil {
			chores = append(chores, chore)
		}
	}
	if c.groups != nil {
		chores = append(chores, c.groups.chores()...)
	}
	return chores
}

func (c *cluster) snapshotChore(snapshot *holds.Snapshot) func() {
	content := c.contentOf(snapshot)
	switch {
	case snapshot.DeletionTimestamp != nil && c.groups != nil && c.ownerOf(snapshot) != nil:
		return nil
	case snapshot.DeletionTimestamp == nil && c.groups != nil && groups.OwnerOf(snapshot) != nil && c.ownerOf(snapshot) == nil:
		// This is the garbage collector's.
		return func() { markDeleted(snapshot) }
	case snapshot.DeletionTimestamp != nil:
		return func() {
			if c.singles != nil {
				c.deleteGroupSnapshot(snapshot)
			}
			c.snapshotList = without(c.snapshotList, snapshot)
			if content == nil || content.Spec.VolumeSnapshotRef.UID == "" {
				return
			}
			kube.Annotate(content, holds.BeingDeletedKey, "yes")
			content.ResourceVersion = c.next()
			if content.Spec.DeletionPolicy == holds.Delete {
				c.terminate(content)
			}
		}
	case content == nil && snapshot.Spec.Source.PersistentVolumeClaimName != nil && snapshot.Status == nil:
		return func() { c.beginCut(snapshot) }
	case c.singles != nil && content != nil && content.Spec.Source.VolumeHandle != nil && hasHandle(content) && snapshot.Status.ReadyToUse == nil:
		return func() { c.makeMembers(snapshot, content) }
	case content != nil && content.Spec.VolumeSnapshotRef.UID == "" && content.DeletionTimestamp == nil:
		return func() {
			content.Spec.VolumeSnapshotRef.UID, content.Finalizers, content.ResourceVersion = snapshot.UID, []string{holds.ContentFinalizer}, c.next()
		}
	}
	return nil
}

func (c *cluster) beginCut(snapshot *holds.Snapshot) *holds.Content {
	policy := snapshotv1.DeletionPolicy(ptr.Deref(snapshot.Spec.VolumeSnapshotClassName, string(holds.Delete)))
	content := &holds.Content{
		ObjectMeta: metav1.ObjectMeta{Name: "snapcontent-" + string(snapshot.UID), Finalizers: []string{holds.ContentFinalizer}},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: "model", DeletionPolicy: policy, Source: snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new("volume")},
			VolumeSnapshotRef: corev1.ObjectReference{Namespace: snapshot.Namespace, Name: snapshot.Name, UID: snapshot.UID},
		},
	}
	if c.singles != nil {
		content.Name, content.Kind = "group"+content.Name, groups.ContentKind.Kind
	}
	c.admit(content)
	kube.Annotate(content, holds.BeingCreatedKey, "yes")
	c.contentList, snapshot.Status = append(c.contentList, content), &snapshotv1.VolumeSnapshotStatus{}
	return content
}

func (c *cluster) finishCut(content *holds.Content) {
	handle := "snap" + c.next()
	delete(content.Annotations, holds.BeingCreatedKey)
	content.Status, content.ResourceVersion = &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: &handle}, c.next()
	c.stored[handle], c.overlooked[content.ResourceVersion] = true, true
	if c.singles != nil {
		c.finishGroupCut(content)
	}
}

func (c *cluster) sidecarChore(content *holds.Content) func() {
	handle := holds.HandleOf(content).ID
	switch {
	case content.Annotations[holds.BeingCreatedKey] != "":
		return func() { c.finishCut(content) }
	case c.overlooked[content.ResourceVersion]:
		return nil
	case content.DeletionTimestamp != nil && (content.Spec.VolumeSnapshotRef.UID == "" || content.Annotations[holds.BeingDeletedKey] != ""):
		return func() {
			if content.Spec.DeletionPolicy == holds.Delete && hasHandle(content) {
				c.deleteFromStorage(content)
			}
			c.contentList = without(c.contentList, content)
		}
	case content.Status == nil:
		return func() {
			content.Status, content.ResourceVersion = &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: &handle}, c.next()
			if !c.stored[handle] {
				content.Status = &snapshotv1.VolumeSnapshotContentStatus{Error: &snapshotv1.VolumeSnapshotError{Message: ptr.To("can not find snapshot for snapshotID")}}
			}
		}
	}
	return nil
}
