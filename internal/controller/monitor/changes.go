package monitor

import (
	"context"
	"slices"
	"sync/atomic"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// changes tells whether any object that a look reads from the caches has changed.
type changes struct {
	informers cache.Informers
	// unwatched has the kinds whose CRD may be yet to come.
	unwatched []client.Object
	happened  atomic.Bool
}

func newChanges(informers cache.Informers) *changes {
	return &changes{informers: informers, unwatched: []client.Object{
		&corev1.Namespace{}, &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}, &holds.Content{}, &velerov1.Backup{},
	}}
}

// take reports whether any has since it was last called.
func (c *changes) take(ctx context.Context) bool {
	note := func(any) { c.happened.Store(true) }
	c.unwatched = slices.DeleteFunc(c.unwatched, func(kind client.Object) bool {
		informer, err := c.informers.GetInformer(ctx, kind, cache.BlockUntilSynced(false))
		if err == nil {
			_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{AddFunc: note, DeleteFunc: note, UpdateFunc: func(_, is any) { note(is) }})
		}
		return err == nil
	})
	return c.happened.Swap(false)
}
