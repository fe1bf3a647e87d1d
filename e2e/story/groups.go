package story

import (
	"context"
	"slices"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	groupv1beta2 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/lab"
)

// NewClusterWithoutGroupAPI is NewCluster without the CRDs of group snapshots.
func NewClusterWithoutGroupAPI(t testing.TB) *Cluster {
	t.Helper()
	return newCluster(t, lab.WithoutGroupAPI)
}

// GroupLabels select the claims of one of Velero's groups.
func GroupLabels(group string) map[string]string {
	return map[string]string{velerov1.DefaultVGSLabelKey: group}
}

// InGroup gives a new claim Velero's group label, beside its other labels.
func InGroup(group string) Option {
	return func(object client.Object) { object.SetLabels(labels.Merge(object.GetLabels(), GroupLabels(group))) }
}

// JoinGroup gives an existing claim Velero's group label.
func (c *Claim) JoinGroup(group string) *Claim {
	c.space.T.Helper()
	c.space.Patch(c.Object(), `{"metadata":{"labels":{"`+velerov1.DefaultVGSLabelKey+`":"`+group+`"}}}`)
	return c
}

// Counter returns the number that the fault Writer left in the claim. The next cut in its namespace changes it.
func (c *Claim) Counter() int {
	c.space.T.Helper()
	return c.space.counterIn(c.space.Lab.Storage.Volume(c.Volume().Spec.CSI.VolumeHandle))
}

// CounterOf returns the number that the fault Writer left in a snapshot in storage.
func (c *Cluster) CounterOf(handle string) int {
	c.T.Helper()
	return c.counterIn(c.Lab.Storage.Snapshot(handle))
}

// counterIn fails where the writer has not been, so that two blank volumes never pass for one instant.
func (c *Cluster) counterIn(folder string) int {
	c.T.Helper()
	counter, err := csidriver.Counter(folder)
	require.NoError(c.T, err)
	require.Positive(c.T, counter, "%s has no counter", folder)
	return counter
}

// Group is a VolumeGroupSnapshot's name.
type Group struct {
	space *Space
	Name  string
}

// Group refers to a VolumeGroupSnapshot without making it.
func (s *Space) Group(name string) *Group { return &Group{space: s, Name: name} }

// StartGroupSnapshot asks for a group snapshot of the claims with some labels, and does not wait for it.
func (s *Space) StartGroupSnapshot(name string, selector map[string]string, options ...Option) *Group {
	s.T.Helper()
	group := &groupv1beta2.VolumeGroupSnapshot{ObjectMeta: s.Meta(name), Spec: groupv1beta2.VolumeGroupSnapshotSpec{
		VolumeGroupSnapshotClassName: ptr.To("lab"),
		Source:                       groupv1beta2.VolumeGroupSnapshotSource{Selector: &metav1.LabelSelector{MatchLabels: selector}},
	}}
	for _, option := range options {
		option(group)
	}
	s.Create(group)
	return s.Group(name)
}

// GroupSnapshot takes a group snapshot of the claims with some labels, and waits until it and its members are ready.
func (s *Space) GroupSnapshot(name string, selector map[string]string, options ...Option) *Group {
	s.T.Helper()
	group := s.StartGroupSnapshot(name, selector, options...)
	group.Members()
	return group
}

// GroupSnapshots returns the names of the namespace's VolumeGroupSnapshots.
func (s *Space) GroupSnapshots() []string {
	s.T.Helper()
	var list groupv1beta2.VolumeGroupSnapshotList
	s.List(&list)
	var names []string
	for _, group := range list.Items {
		names = append(names, group.Name)
	}
	return names
}

// Object returns the VolumeGroupSnapshot, or nil if it does not exist.
func (g *Group) Object() *groupv1beta2.VolumeGroupSnapshot {
	g.space.T.Helper()
	return Find[groupv1beta2.VolumeGroupSnapshot](g.space.Cluster, g.space.Name, g.Name)
}

// Content waits until the group is ready, and returns its content.
func (g *Group) Content() *groupv1beta2.VolumeGroupSnapshotContent {
	g.space.T.Helper()
	ready := Await(g.space.Cluster, g.space.Name, g.Name, func(group *groupv1beta2.VolumeGroupSnapshot) bool {
		return group.Status != nil && ptr.Deref(group.Status.ReadyToUse, false)
	})
	return Get[groupv1beta2.VolumeGroupSnapshotContent](g.space.Cluster, "", *ready.Status.BoundVolumeGroupSnapshotContentName)
}

// Handle waits until the group is ready, and returns its handle.
func (g *Group) Handle() string {
	g.space.T.Helper()
	return *g.Content().Status.VolumeGroupSnapshotHandle
}

// MemberHandles waits until the group is ready, and returns the handles of its members.
func (g *Group) MemberHandles() []string {
	g.space.T.Helper()
	content := g.Content()
	if given := content.Spec.Source.GroupSnapshotHandles; given != nil {
		return given.VolumeSnapshotHandles
	}
	var handles []string
	for _, member := range content.Status.VolumeSnapshotInfoList {
		handles = append(handles, member.SnapshotHandle)
	}
	return handles
}

// Members waits until they are ready, and maps each claim to its member VolumeSnapshot.
// It is for a group that was cut from claims: the members of a pre-provisioned one name no claim.
func (g *Group) Members() map[string]string {
	g.space.T.Helper()
	count := len(g.MemberHandles())
	uid := g.Object().UID
	members := map[string]string{}
	Eventually(g.space.T, func(t require.TestingT) {
		var list snapshotv1.VolumeSnapshotList
		require.NoError(t, g.space.Client.List(context.Background(), &list, client.InNamespace(g.space.Name)))
		for _, snapshot := range list.Items {
			owned := slices.ContainsFunc(snapshot.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.UID == uid })
			if claim := snapshot.Spec.Source.PersistentVolumeClaimName; owned && claim != nil {
				members[*claim] = snapshot.Name
			}
		}
		require.Len(t, members, count)
	})
	for _, member := range members {
		g.space.Content(member)
	}
	return members
}

// GroupContents returns the cluster's group contents that name one of the group handles.
func (c *Cluster) GroupContents(handles ...string) []groupv1beta2.VolumeGroupSnapshotContent {
	c.T.Helper()
	var list groupv1beta2.VolumeGroupSnapshotContentList
	require.NoError(c.T, c.Client.List(context.Background(), &list))
	return slices.DeleteFunc(list.Items, func(content groupv1beta2.VolumeGroupSnapshotContent) bool {
		if given := content.Spec.Source.GroupSnapshotHandles; given != nil {
			return !slices.Contains(handles, given.VolumeGroupSnapshotHandle)
		}
		return content.Status == nil || !slices.Contains(handles, ptr.Deref(content.Status.VolumeGroupSnapshotHandle, ""))
	})
}

// StoredGroups returns the group handles in storage that were cut in this namespace. Their members are among Stored.
func (s *Space) StoredGroups() []string {
	s.T.Helper()
	handles, err := s.Lab.Storage.Groups(s.Name)
	require.NoError(s.T, err)
	return handles
}

// AwaitStoredGroups waits until storage has exactly these groups of this namespace.
func (s *Space) AwaitStoredGroups(handles ...string) {
	s.T.Helper()
	Eventually(s.T, func(t require.TestingT) { require.ElementsMatch(t, handles, s.StoredGroups()) })
}
