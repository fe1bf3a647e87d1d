package groups

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

func storedContent(t *testing.T, version, memberField string) *unstructured.Unstructured {
	content := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(`
apiVersion: groupsnapshot.storage.k8s.io/`+version+`
kind: VolumeGroupSnapshotContent
metadata:
  name: monday
  annotations:
    groupsnapshot.storage.kubernetes.io/deletion-secret-name: storage
    group-view/members: '["forged"]'
  finalizers: [groupsnapshot.storage.kubernetes.io/volumegroupsnapshotcontent-bound-protection]
spec:
  driver: rbd
  deletionPolicy: Delete
  volumeGroupSnapshotRef: {namespace: shop, name: monday}
  source: {volumeHandles: [vol-1, vol-2]}
status:
  volumeGroupSnapshotHandle: group-1
  `+memberField+`: [{volumeHandle: vol-1, snapshotHandle: snap-1}, {volumeHandle: vol-2, snapshotHandle: snap-2}]
`), content))
	return content
}

func serving(version string, objects ...client.Object) client.Client {
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{{Group: APIGroup, Version: version}})
	mapper.Add(ContentKind.WithVersion(version), meta.RESTScopeRoot)
	return fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithRESTMapper(mapper).WithObjects(objects...).Build()
}

func TestEachVersionOfAGroupContentReadsAndPatchesAsASingleOne(t *testing.T) {
	for version, memberField := range map[string]string{"v1": "volumeSnapshotInfoList", "v1beta2": "volumeSnapshotInfoList", "v1beta1": "volumeSnapshotHandlePairList"} {
		t.Run(version, func(t *testing.T) {
			stored := storedContent(t, version, memberField)
			cluster := serving(version, stored)
			view := NewView(cluster)
			var list snapshotv1.VolumeSnapshotContentList
			require.NoError(t, view.List(t.Context(), &list))
			read := &list.Items[0]
			require.Equal(t, "group-1", *read.Status.SnapshotHandle)
			require.Equal(t, []string{"snap-1", "snap-2"}, Members(read))
			require.Equal(t, "storage", read.Annotations["snapshot.storage.kubernetes.io/deletion-secret-name"])

			edited := read.DeepCopy()
			edited.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentRetain
			edited.Annotations["snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"] = "yes"
			require.NoError(t, view.Patch(t.Context(), edited, client.MergeFromWithOptions(read, client.MergeFromWithOptimisticLock{})))
			require.NoError(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(stored), stored))
			require.Equal(t, "yes", stored.GetAnnotations()["groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-being-deleted"])
			require.Equal(t, map[string]any{
				"driver": "rbd", "deletionPolicy": "Retain", "volumeGroupSnapshotRef": map[string]any{"namespace": "shop", "name": "monday"},
				"source": map[string]any{"volumeHandles": []any{"vol-1", "vol-2"}},
			}, stored.Object["spec"])

			stale := view.Patch(t.Context(), read.DeepCopy(), client.MergeFromWithOptions(read, client.MergeFromWithOptimisticLock{}))
			require.ErrorContains(t, stale, "object was modified")
		})
	}
}

func TestWithoutTheGroupAPINothingIsServed(t *testing.T) {
	single := &snapshotv1.VolumeSnapshotContent{}
	single.Name = "monday"
	view := NewView(fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(single).Build())
	require.True(t, kube.NotServed(view.List(t.Context(), &snapshotv1.VolumeSnapshotContentList{})))
	require.True(t, kube.NotServed(view.Get(t.Context(), client.ObjectKeyFromObject(single), single)))

	alpha := NewView(serving("v1alpha1", storedContent(t, "v1alpha1", "other")))
	require.True(t, kube.NotServed(alpha.List(t.Context(), &snapshotv1.VolumeSnapshotContentList{})))
}
