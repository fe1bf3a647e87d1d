//go:build peers

package peers

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

// Velero 1.14 archives the snapshot too, and restores that copy before the carrier.
func childrenGetTheirOwnerBack(t *testing.T, shop *story.Space) {
	owner := &corev1.ConfigMap{ObjectMeta: shop.Meta("owner")}
	shop.Create(owner)
	owned := story.OwnedBy(shop.ReferenceTo(owner))
	shop.CreateWith(&corev1.Secret{ObjectMeta: shop.Meta("before")}, owned)
	shop.CreateWith(&corev1.Service{ObjectMeta: shop.Meta("after"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}, owned)
	shop.Snapshot("owned", "orders", owned)

	twin := shop.Backup().RestoreBeside(shop)
	want := []metav1.OwnerReference{twin.ReferenceTo(story.Get[corev1.ConfigMap](twin.Cluster, twin.Name, "owner"))}
	require.Equal(t, want, story.Get[corev1.Secret](twin.Cluster, twin.Name, "before").OwnerReferences)
	require.Equal(t, want, story.Get[corev1.Service](twin.Cluster, twin.Name, "after").OwnerReferences)
	require.Equal(t, want, twin.VolumeSnapshot("owned").OwnerReferences)
}
