package story

import (
	"context"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
)

// StartSnapshot asks for a snapshot of a claim, and does not wait for it.
func (s *Space) StartSnapshot(name, claim string, options ...Option) {
	s.T.Helper()
	snapshot := &snapshotv1.VolumeSnapshot{ObjectMeta: s.Meta(name), Spec: snapshotv1.VolumeSnapshotSpec{
		VolumeSnapshotClassName: ptr.To("lab"), Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &claim},
	}}
	for _, option := range options {
		option(snapshot)
	}
	s.Create(snapshot)
}

// Snapshot takes a snapshot of a claim, and returns its handle.
func (s *Space) Snapshot(name, claim string, options ...Option) string {
	s.T.Helper()
	s.StartSnapshot(name, claim, options...)
	return *s.Content(name).Status.SnapshotHandle
}

// VolumeSnapshot returns a snapshot, which must exist.
func (s *Space) VolumeSnapshot(name string) *snapshotv1.VolumeSnapshot {
	s.T.Helper()
	return Get[snapshotv1.VolumeSnapshot](s.Cluster, s.Name, name)
}

// Content waits until a snapshot is ready, and returns its content.
func (s *Space) Content(snapshot string) *snapshotv1.VolumeSnapshotContent {
	s.T.Helper()
	ready := Await(s.Cluster, s.Name, snapshot, func(snapshot *snapshotv1.VolumeSnapshot) bool {
		return snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false)
	})
	return Get[snapshotv1.VolumeSnapshotContent](s.Cluster, "", *ready.Status.BoundVolumeSnapshotContentName)
}

// Snapshots returns the names of the namespace's VolumeSnapshots.
func (s *Space) Snapshots() []string {
	s.T.Helper()
	var list snapshotv1.VolumeSnapshotList
	s.List(&list)
	var names []string
	for _, snapshot := range list.Items {
		names = append(names, snapshot.Name)
	}
	return names
}

// Contents returns the cluster's contents that name one of the handles.
func (c *Cluster) Contents(handles ...string) []snapshotv1.VolumeSnapshotContent {
	c.T.Helper()
	var list snapshotv1.VolumeSnapshotContentList
	require.NoError(c.T, c.Client.List(context.Background(), &list))
	return slices.DeleteFunc(list.Items, func(content snapshotv1.VolumeSnapshotContent) bool {
		handle := content.Spec.Source.SnapshotHandle
		if handle == nil && content.Status != nil {
			handle = content.Status.SnapshotHandle
		}
		return !slices.Contains(handles, ptr.Deref(handle, ""))
	})
}

// AwaitContents waits until that many contents name one of the handles.
func (c *Cluster) AwaitContents(count int, handles ...string) {
	c.T.Helper()
	Eventually(c.T, func(t require.TestingT) { require.Len(t, c.Contents(handles...), count) })
}

// SnapshotClass makes a class of the lab's driver with policy Delete, and returns its name. The name sorts after "lab":
// Velero gives each content that it restores the driver's first class, and a test may delete its own.
func (c *Cluster) SnapshotClass(parameters map[string]string) string {
	c.T.Helper()
	class := &snapshotv1.VolumeSnapshotClass{
		ObjectMeta: metav1.ObjectMeta{Name: Unique("own-class")}, Driver: csidriver.Name,
		DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete, Parameters: parameters,
	}
	c.Create(class)
	return class.Name
}
