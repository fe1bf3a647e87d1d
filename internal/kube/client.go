// Package kube connects to the API server, and waits on it.
package kube

import (
	"context"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Scheme has the types that Holdfast reads and writes.
var Scheme = NewScheme()

// NewScheme returns a scheme like Scheme. Each fake client needs its own, as it registers the unknown kinds that it
// lists, under a lock that other clients do not share.
func NewScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, batchv1.AddToScheme, coordinationv1.AddToScheme, appsv1.AddToScheme, networkingv1.AddToScheme, storagev1.AddToScheme, snapshotv1.AddToScheme, velerov1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}

// NewClient returns a client without a cache. It does not throttle itself:
// callers bound their calls in flight, and the API server queues fairly.
func NewClient(config *rest.Config) (client.WithWatch, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	return client.NewWithWatch(config, client.Options{Scheme: Scheme})
}

// ClusterID returns the UID of kube-system, which is the closest thing that a cluster has to a name.
func ClusterID(ctx context.Context, c client.Reader) (string, error) {
	var system corev1.Namespace
	if err := c.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return "", fmt.Errorf("identifying the cluster: %w", err)
	}
	return string(system.UID), nil
}

// NotServed reports whether a list failed because the cluster lacks the CRD. Forbidden or a timeout is not that.
func NotServed(err error) bool { return meta.IsNoMatchError(err) || apierrors.IsNotFound(err) }

// Object is a pointer to an API type.
type Object[T any] interface {
	*T
	client.Object
}

// Find returns an object, or nil if it does not exist.
func Find[T any, P Object[T]](ctx context.Context, c client.Reader, namespace, name string) (P, error) {
	object := P(new(T))
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// pageSize keeps a long list from being in memory several times over.
const pageSize = 500

// ListAll reads one consistent list, a page at a time and without managed fields.
func ListAll[T any, P Object[T], L any, PL interface {
	*L
	client.ObjectList
}](ctx context.Context, c client.Reader, items func(PL) []T, options ...client.ListOption) ([]T, error) {
	var all []T
	_, err := ListEach(ctx, c, items, func(item P) { all = append(all, *item) }, options...)
	if err != nil {
		return nil, err
	}
	return all, nil
}

// ListEach is ListAll for a caller that keeps little. visit may keep its item. It returns the list's resourceVersion.
func ListEach[T any, P Object[T], L any, PL interface {
	*L
	client.ObjectList
}](ctx context.Context, c client.Reader, items func(PL) []T, visit func(P), options ...client.ListOption) (string, error) {
	for next := ""; ; {
		page := PL(new(L))
		if err := c.List(ctx, page, append(options, client.Limit(pageSize), client.Continue(next))...); err != nil {
			return "", err
		}
		for _, item := range items(page) {
			P(&item).SetManagedFields(nil)
			visit(&item)
		}
		if next = page.GetContinue(); next == "" {
			return page.GetResourceVersion(), nil
		}
	}
}

// Name returns namespace/name, as messages show it.
func Name(object metav1.Object) string {
	if object.GetNamespace() == "" {
		return object.GetName()
	}
	return object.GetNamespace() + "/" + object.GetName()
}
