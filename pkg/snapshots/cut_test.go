package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

const holdID = "11111111-2222-3333-4444-555555555555"

// attempt is what a cluster does with one new VolumeSnapshot.
type attempt struct {
	refusal, driver string
	// takenUp says that the snapshot controller gives the content its finalizer, and uncut that storage gives it no handle.
	takenUp, uncut bool
	// stuck says that the VolumeSnapshot has a finalizer that nothing removes.
	stuck bool
	// reportedAfter is when the VolumeSnapshot says that it is cut. Zero is never.
	reportedAfter time.Duration
}

// clusterThatAnswers gives the attempts the handles cut-1, cut-2 and so on.
func clusterThatAnswers(t *testing.T, attempts []attempt) client.WithWatch {
	made := 0
	return fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: "installed"}}).WithInterceptorFuncs(interceptor.Funcs{
		Watch: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
			return watch.NewEmptyWatch(), nil
		},
		// The sidecar writes to a content just as it is first deleted.
		Delete: func(ctx context.Context, c client.WithWatch, object client.Object, options ...client.DeleteOption) error {
			if content, isContent := object.(*holds.Content); isContent && content.Labels == nil {
				written := content.DeepCopy()
				written.Labels = map[string]string{"written": "meanwhile"}
				require.NoError(t, c.Update(ctx, written))
			}
			return c.Delete(ctx, object, options...)
		},
		Create: func(ctx context.Context, c client.WithWatch, object client.Object, _ ...client.CreateOption) error {
			snapshot, isSnapshot := object.(*holds.Snapshot)
			if !isSnapshot {
				return c.Create(ctx, object)
			}
			require.Less(t, made, len(attempts), "one cut too many")
			answer := attempts[made]
			made++
			if answer.refusal != "" {
				return errors.New(answer.refusal)
			}
			handle := fmt.Sprintf("cut-%d", made)
			snapshot.Name, snapshot.UID = fmt.Sprint(snapshot.GenerateName, made), types.UID(handle)
			content := &holds.Content{ObjectMeta: metav1.ObjectMeta{Name: "snapcontent-" + handle, UID: snapshot.UID + "-content", CreationTimestamp: metav1.Now()}}
			content.Spec.Driver, content.Spec.Source.VolumeHandle = cmp.Or(answer.driver, "installed"), ptr.To("volume")
			content.Spec.VolumeSnapshotRef = corev1.ObjectReference{Namespace: snapshot.Namespace, Name: snapshot.Name, UID: snapshot.UID}
			if !answer.uncut {
				content.Status = &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: &handle}
			}
			if answer.takenUp {
				content.Finalizers = []string{"snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"}
			}
			if answer.stuck {
				snapshot.Finalizers = []string{"snapshot.storage.kubernetes.io/volumesnapshot-bound-protection"}
			}
			snapshot.Status = &snapshotv1.VolumeSnapshotStatus{BoundVolumeSnapshotContentName: &content.Name}
			require.NoError(t, errors.Join(c.Create(ctx, snapshot), c.Create(ctx, content)))
			if reported := snapshot.DeepCopy(); answer.reportedAfter > 0 {
				reported.Status.CreationTime = ptr.To(metav1.Now())
				time.AfterFunc(answer.reportedAfter, func() { require.NoError(t, c.Update(ctx, reported)) })
			}
			return nil
		},
	}).Build()
}

func boundClaim() (*corev1.PersistentVolumeClaim, *corev1.PersistentVolume) {
	claim, volume := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders"}}, &corev1.PersistentVolume{}
	volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{VolumeHandle: "volume"}
	return claim, volume
}

func TestACutIsMadeAgainOnlyIfTheControllerIgnoresIt(t *testing.T) {
	const timeout = 10 * time.Minute
	prompt, late := attempt{takenUp: true, reportedAfter: time.Second}, attempt{reportedAfter: 2 * time.Minute}
	for name, c := range map[string]struct {
		attempts          []attempt
		held, err, untidy string
	}{
		"ignored":                     {attempts: []attempt{{}, prompt}, held: "cut-2"},
		"ignored, and stuck":          {attempts: []attempt{{stuck: true}, prompt}, held: "cut-2", untidy: "VolumeSnapshot shop/holdfast-cut-" + holdID + "-1 is still there"},
		"a busy controller":           {attempts: []attempt{{reportedAfter: 20 * time.Second}}, held: "cut-1"},
		"taken up, and slow":          {attempts: []attempt{{takenUp: true, reportedAfter: 2 * time.Minute}}, held: "cut-1"},
		"late, with no room for two":  {attempts: []attempt{late, {refusal: "exceeded quota"}}, held: "cut-1"},
		"late, with a stalled second": {attempts: []attempt{late, {uncut: true}}, held: "cut-1"},
		"not cut by storage":          {attempts: []attempt{{uncut: true}}, err: "the driver did not cut it within 10m0s"},
		"a driver that is not there":  {attempts: []attempt{{uncut: true, driver: "gone"}}, err: "driver gone is not installed"},
		"ignored, with no room":       {attempts: []attempt{{}, {refusal: "exceeded quota"}}, err: "ignored its first VolumeSnapshot, and a second failed (exceeded quota)"},
		"ignored twice":               {attempts: []attempt{{}, {}}, err: "ignored its first VolumeSnapshot, and a second failed"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, began := clusterThatAnswers(t, c.attempts), time.Now()
				cutter := Cutter{Client: cluster, Ledger: holds.NewLedger(cluster, 1), Hold: holds.Hold{ID: holdID, Backup: "velero/daily"}, Timeout: timeout}
				claim, volume := boundClaim()

				cut, err := cutter.Cut(t.Context(), claim, volume, "class")
				if c.err != "" {
					require.ErrorContains(t, err, c.err)
				} else {
					require.NoError(t, err)
					require.Equal(t, c.held, holds.HandleOf(cut.Content).ID)
				}
				if c.untidy != "" {
					require.ErrorContains(t, cut.Untidy, c.untidy)
				} else {
					require.NoError(t, cut.Untidy)
				}
				require.LessOrEqual(t, time.Since(began), timeout+deletionTimeout+lastChance, "all attempts share one timeout")

				var contents snapshotv1.VolumeSnapshotContentList
				require.NoError(t, cluster.List(t.Context(), &contents))
				require.NotEmpty(t, contents.Items, "a content needs its finalizer, or the sidecar leaves its storage")
				for _, content := range contents.Items {
					held := string(content.Spec.VolumeSnapshotRef.UID) == c.held
					require.Equal(t, held, holds.Tracked(&content), content.Name)
					require.Equal(t, held, content.DeletionTimestamp == nil, content.Name)
				}
			})
		})
	}
}

func TestACutWhoseVolumeSnapshotLingersIsAnchored(t *testing.T) {
	for stuck, want := range map[bool][]holds.Role{false: {holds.RoleCut}, true: {holds.RoleCut, holds.RoleAnchor}} {
		synctest.Test(t, func(t *testing.T) {
			cluster := clusterThatAnswers(t, []attempt{{takenUp: true, stuck: stuck, reportedAfter: time.Second}})
			cutter := Cutter{Client: cluster, Ledger: holds.NewLedger(cluster, 1), Hold: holds.Hold{ID: holdID, Backup: "velero/daily"}, Timeout: time.Minute}
			claim, volume := boundClaim()
			cut, err := cutter.Cut(t.Context(), claim, volume, "class")
			require.NoError(t, err)
			record := holds.Describe(cut.Content, "cluster")
			record.Cut = true
			require.NoError(t, cutter.Finish(t.Context(), cut.Snapshot, record))

			var contents snapshotv1.VolumeSnapshotContentList
			require.NoError(t, cluster.List(t.Context(), &contents))
			var roles []holds.Role
			for _, content := range contents.Items {
				require.Equal(t, []holds.Hold{cutter.Hold}, holds.On(&content))
				roles = append(roles, holds.RoleOf(&content))
			}
			require.ElementsMatch(t, want, roles)
		})
	}
}
