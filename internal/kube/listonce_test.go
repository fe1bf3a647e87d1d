package kube

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
)

func TestListOnceAsksTheClusterOnceForEachKind(t *testing.T) {
	for name, c := range map[string]struct {
		clusterWide bool
		lists       int
	}{
		"with cluster-wide rights":         {true, 1},
		"with rights in single namespaces": {false, 5},
	} {
		t.Run(name, func(t *testing.T) {
			lists := 0
			cluster := fake.NewClientBuilder().WithScheme(NewScheme()).WithObjects(
				&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders"}},
				&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "bank", Name: "ledger"}},
			).WithInterceptorFuncs(interceptor.Funcs{List: func(ctx context.Context, next client.WithWatch, list client.ObjectList, options ...client.ListOption) error {
				lists++
				if !c.clusterWide && new(client.ListOptions).ApplyOptions(options).Namespace == "" {
					return apierrors.NewForbidden(corev1.Resource("persistentvolumeclaims"), "", errors.New("no"))
				}
				return next.List(ctx, list, options...)
			}}).Build()
			once := ListOnce(cluster)
			for _, want := range [][2]string{{"shop", "orders"}, {"bank", "ledger"}, {"wiki", ""}, {"shop", "orders"}} {
				var claims corev1.PersistentVolumeClaimList
				require.NoError(t, once.List(t.Context(), &claims, client.InNamespace(want[0])))
				names := ""
				for i := range claims.Items {
					names += claims.Items[i].Name
					claims.Items[i].Name = "edited by the caller"
				}
				require.Equal(t, want[1], names)
			}
			require.Equal(t, c.lists, lists)
		})
	}
}

func TestListOnceDoesNotTakeANewNamespaceForDeleted(t *testing.T) {
	cluster := fake.NewClientBuilder().WithScheme(NewScheme()).WithObjects(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}).Build()
	once := ListOnce(cluster)
	exists := func(name string) bool {
		found, err := Find[corev1.Namespace](t.Context(), once, "", name)
		require.NoError(t, err)
		return found != nil && found.Name == name
	}
	require.True(t, exists("shop"))
	require.False(t, exists("bank"))
	require.NoError(t, cluster.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "bank"}}))
	require.True(t, exists("bank"))
}
