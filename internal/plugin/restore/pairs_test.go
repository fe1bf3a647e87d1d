package restore

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/plugin"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// watchUntilCanceled ends with its context, as a real watch does.
func watchUntilCanceled(ctx context.Context, c client.WithWatch, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	watcher, err := c.Watch(ctx, list, options...)
	if err == nil {
		context.AfterFunc(ctx, watcher.Stop)
	}
	return watcher, err
}

func TestOnlyTheFirstClaimWaitsForASlowDriver(t *testing.T) {
	const claims = 5
	for name, c := range map[string]struct{ confirmsIn, allWait time.Duration }{
		"quick":     {50 * time.Millisecond, claims * 50 * time.Millisecond},
		"slow":      {500 * time.Millisecond, 500 * time.Millisecond},
		"very slow": {time.Minute, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster := fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithInterceptorFuncs(interceptor.Funcs{Watch: watchUntilCanceled}).Build()
				s := &Session{Host: &plugin.Host{Client: cluster}}
				began := time.Now()
				for i := range claims {
					snapshot := &holds.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: strconv.Itoa(i)}}
					require.NoError(t, cluster.Create(t.Context(), snapshot))
					snapshot.Status = &snapshotv1.VolumeSnapshotStatus{ReadyToUse: new(true)}
					driver := time.AfterFunc(c.confirmsIn, func() { _ = cluster.Update(t.Context(), snapshot) })
					s.giveHeadStart(t.Context(), "shop", strconv.Itoa(i))
					driver.Stop()
				}
				require.Equal(t, c.allWait, time.Since(began))
			})
		})
	}
}
