package controller

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/controller/retention"
	"github.com/holdfast-dev/holdfast/internal/controller/trash"
)

// cacheOptions narrows to retention's namespace all that the settler does not need.
func cacheOptions(retained retention.Options, settleHolds bool) cache.Options {
	namespace := retained.Namespace
	options := cache.Options{
		NewInformer: newPagingInformer,
		DefaultTransform: func(object any) (any, error) {
			if typed, is := object.(client.Object); is {
				strip(typed)
			}
			return object, nil
		},
	}
	if namespace == "" {
		return options
	}
	narrow := func() cache.ByObject { return cache.ByObject{Namespaces: map[string]cache.Config{namespace: {}}} }
	options.ByObject = map[client.Object]cache.ByObject{&corev1.Pod{}: narrow(), &appsv1.StatefulSet{}: narrow()}
	for _, kind := range retained.WorkloadKinds {
		options.ByObject[kind.Object] = narrow()
	}
	if !settleHolds {
		options.ByObject[&corev1.PersistentVolumeClaim{}] = narrow()
	}
	return options
}

func strip(object client.Object) {
	retention.Strip(object)
	trash.Strip(object)
	shareSize(object)
}

// newPagingInformer strips each page of a list as it arrives. A stock informer holds every whole pod at once while it starts.
func newPagingInformer(source toolscache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
	whole := toolscache.ToListerWatcherWithContext(source)
	return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
		WatchFuncWithContext: whole.WatchWithContext,
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The API server ignores the page size at version 0, and may answer from the past.
			if options.ResourceVersion == "0" {
				options.ResourceVersion = ""
			}
			page, err := whole.ListWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return page, meta.EachListItem(page, func(item runtime.Object) error {
				if object, is := item.(client.Object); is {
					strip(object)
				}
				return nil
			})
		},
	}, kind, resync, indexers)
}
