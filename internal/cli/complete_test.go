package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

func offeredAfter(t *testing.T, cluster client.WithWatch, line string) string {
	offered, _, _ := strings.Cut(runLine(t, cluster, "__complete "+line+" x").stdout, ":")
	return offered
}

func TestBackupsAndClaimsComplete(t *testing.T) {
	backup := func(name, namespace string, phase velerov1.BackupPhase, age time.Duration) client.Object {
		return &velerov1.Backup{
			ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: name}, Spec: velerov1.BackupSpec{IncludedNamespaces: []string{namespace}},
			Status: velerov1.BackupStatus{Phase: phase, StartTimestamp: &metav1.Time{Time: noon.Add(-age)}},
		}
	}
	claim := func(namespace, name string) client.Object {
		return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	}
	trashed := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pvc-1"}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeReleased}}
	trashed.Spec.ClaimRef, trashed.Spec.PersistentVolumeReclaimPolicy = &corev1.ObjectReference{Namespace: "shop", Name: "deleted", UID: "1"}, corev1.PersistentVolumeReclaimRetain
	cut := &holds.Content{ObjectMeta: metav1.ObjectMeta{
		Name: "cut", Labels: map[string]string{keys.Tracked: "1"}, Annotations: map[string]string{keys.Role: string(holds.RoleCut), keys.Claim: "backed-up"},
	}}
	cut.Spec.VolumeSnapshotRef.Namespace = "shop"
	anchor := &holds.Content{ObjectMeta: metav1.ObjectMeta{
		Name: "anchor", Labels: map[string]string{keys.Tracked: "1"}, Annotations: map[string]string{keys.Role: string(holds.RoleAnchor), keys.Origin: "shop/anchored"},
	}}
	cluster := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, trashed, cut, anchor,
		claim("shop", "data"), claim("shop", "wal"), claim("shop", "holdfast-swap-1"), claim("bank", "ledger"),
		backup("a-monday", "shop", velerov1.BackupPhaseCompleted, 30*time.Hour), backup("b-tuesday", "*", velerov1.BackupPhasePartiallyFailed, 6*time.Hour),
		backup("failed", "shop", velerov1.BackupPhaseFailed, time.Hour), backup("bank", "bank", velerov1.BackupPhaseCompleted, time.Hour),
	).Build()
	t.Setenv("VELERO_NAMESPACE", "")
	backups := "b-tuesday\tPartiallyFailed, 6h ago\na-monday\tCompleted, 30h ago\n"
	for line, want := range map[string]string{
		"rollback":                     "shop\n",
		"rollback shop":                "anchored\nbacked-up\ndata\ndeleted\nwal\n",
		"recover -n shop data":         "anchored\nbacked-up\ndeleted\nwal\n",
		"open shop":                    "anchored\nbacked-up\ndata\ndeleted\nwal\n",
		"open shop data":               "",
		"rollback shop --from-backup":  backups,
		"recover shop --from-backup":   backups,
		"open shop data --from-backup": backups,
		"rollback shop --from-volume":  "pvc-1\tdeleted\n",
	} {
		require.Equal(t, want, offeredAfter(t, cluster, line), line)
	}
}

func TestGroupSnapshotsCompleteInEachVersionOfTheirAPI(t *testing.T) {
	for _, version := range []string{"v1beta1", "v1beta2", "v1"} {
		kind := groups.SnapshotKind.WithVersion(version)
		mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{kind.GroupVersion()})
		mapper.Add(kind, meta.RESTScopeNamespace)
		group := &unstructured.Unstructured{}
		group.SetGroupVersionKind(kind)
		group.SetNamespace("shop")
		group.SetName("monday")
		single := &holds.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "nightly"}}
		cluster := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithRESTMapper(mapper).WithObjects(group, single).Build()
		require.Equal(t, "nightly\nmonday\n", offeredAfter(t, cluster, "rollback shop --from-snapshot"), version)
	}
}
