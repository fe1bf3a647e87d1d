package receipts

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

func TestAReceiptHasItsOwnBackupsHandlesHoweverMany(t *testing.T) {
	cluster := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithIndex(&corev1.Event{}, "involvedObject.uid", func(event client.Object) []string {
		return []string{string(event.(*corev1.Event).InvolvedObject.UID)}
	}).Build()
	own := &velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: "nightly", UID: "own"}}
	earlier, tenants := own.DeepCopy(), own.DeepCopy()
	earlier.UID, tenants.Namespace = "earlier", "shop"
	handles, other := map[holds.Handle]bool{}, holds.Handle{Driver: "lab", ID: "other"}
	for i := range 20000 {
		handles[holds.Handle{Driver: "lab", ID: strconv.Itoa(i)}] = true
	}
	require.NoError(t, Write(t.Context(), cluster, own, handles))
	require.NoError(t, Write(t.Context(), cluster, earlier, map[holds.Handle]bool{other: true}))
	require.NoError(t, Write(t.Context(), cluster, tenants, map[holds.Handle]bool{other: true}))

	receipt, err := Read(t.Context(), cluster, own)
	require.NoError(t, err)
	for handle := range handles {
		require.True(t, receipt.Has(handle))
	}
	require.False(t, receipt.Has(other))
	require.False(t, receipt.Has(holds.Handle{Driver: "lab", ID: "1", IsGroup: true}))
	var events corev1.EventList
	require.NoError(t, cluster.List(t.Context(), &events))
	for _, event := range events.Items {
		require.NoError(t, validation.ValidateAnnotationsSize(event.Annotations))
	}
}
