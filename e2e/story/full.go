package story

import (
	"context"
	"fmt"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// AsIfLeftBehind gives a content that is yet to be created what it would have once its VolumeSnapshot had been deleted.
func AsIfLeftBehind(content *snapshotv1.VolumeSnapshotContent) {
	content.Finalizers = []string{"snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"}
	metav1.SetMetaDataAnnotation(&content.ObjectMeta, "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted", "yes")
	content.Spec.VolumeSnapshotRef.UID = uuid.NewUUID()
}

// FillWithHeldContents makes the contents that a month of another Velero's daily backups leaves, with the marks of release 5f758f9.
// Their driver is not the lab's, so storage has nothing of them.
func (c *Cluster) FillWithHeldContents(count int) []*snapshotv1.VolumeSnapshotContent {
	c.T.Helper()
	const days = 30
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Unique("other-velero")}}
	c.Create(namespace)
	backups := make([]*velerov1.Backup, days)
	for day := range backups {
		backups[day] = &velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Namespace: namespace.Name, Name: fmt.Sprintf("daily-%02d", day)}}
		backups[day].Status = velerov1.BackupStatus{Phase: velerov1.BackupPhaseCompleted, Progress: &velerov1.BackupProgress{TotalItems: count, ItemsBackedUp: count}}
		c.Create(backups[day])
	}
	contents := make([]*snapshotv1.VolumeSnapshotContent, count)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range contents {
		contents[i] = heldCut(backups[i%days], fmt.Sprintf("team-%d", i/days/3), fmt.Sprintf("data-%d", i/days%3))
		group.Go(func() error { return c.createAsCut(contents[i]) })
	}
	require.NoError(c.T, group.Wait())
	return contents
}

func heldCut(backup *velerov1.Backup, namespace, claim string) *snapshotv1.VolumeSnapshotContent {
	content := &snapshotv1.VolumeSnapshotContent{Spec: snapshotv1.VolumeSnapshotContentSpec{
		Driver: "elsewhere.example.com", DeletionPolicy: snapshotv1.VolumeSnapshotContentRetain, VolumeSnapshotClassName: new("elsewhere"),
		Source: snapshotv1.VolumeSnapshotContentSource{VolumeHandle: new("vol-" + namespace + "-" + claim)}, SourceVolumeMode: new(corev1.PersistentVolumeFilesystem),
		VolumeSnapshotRef: corev1.ObjectReference{
			APIVersion: snapshotv1.SchemeGroupVersion.String(), Kind: "VolumeSnapshot", Namespace: namespace, Name: "holdfast-cut-x7k2q", ResourceVersion: backup.ResourceVersion,
		},
	}}
	content.Labels = map[string]string{"holdfast.dev/tracked": "1"}
	content.Annotations = map[string]string{
		"holdfast.dev/hold." + string(backup.UID): backup.Namespace + "/" + backup.Name,
		"holdfast.dev/noted-policy":               "Delete", "holdfast.dev/revision": "1", "holdfast.dev/role": "cut", "holdfast.dev/claim": claim,
	}
	AsIfLeftBehind(content)
	content.Name = "snapcontent-" + string(content.Spec.VolumeSnapshotRef.UID)
	return content
}

func (c *Cluster) createAsCut(content *snapshotv1.VolumeSnapshotContent) error {
	if err := c.Client.Create(context.Background(), content); err != nil {
		return err
	}
	content.Status = &snapshotv1.VolumeSnapshotContentStatus{
		SnapshotHandle: new("snap-" + string(content.UID)), ReadyToUse: new(true), RestoreSize: new(int64(1 << 30)), CreationTime: new(time.Now().UnixNano()),
	}
	return c.Client.Status().Update(context.Background(), content)
}
