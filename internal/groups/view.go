// Package groups shows a group snapshot as if it were a single one.
//
// A VolumeGroupSnapshot and its content bind, hold a policy and are deleted by the same rules as a VolumeSnapshot and its
// content. So instead of a second copy of every decision, a View translates: what is asked of it about VolumeSnapshots,
// their contents and their classes is done to the group kinds. It makes no call of its own, and passes other kinds on.
package groups

import (
	"context"
	"slices"
	"sync"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// APIGroup serves the group kinds. Its version depends on the release of external-snapshotter.
const APIGroup = "groupsnapshot.storage.k8s.io"

// The group kinds. An object that a View returns has one of them as its Kind.
var (
	SnapshotKind = schema.GroupKind{Group: APIGroup, Kind: "VolumeGroupSnapshot"}
	ContentKind  = schema.GroupKind{Group: APIGroup, Kind: "VolumeGroupSnapshotContent"}
	ClassKind    = schema.GroupKind{Group: APIGroup, Kind: "VolumeGroupSnapshotClass"}
)

// versions are those whose fields are known. Those of v1alpha1 differ.
var versions = []string{"v1", "v1beta2", "v1beta1"}

// absentFor is how long the API counts as missing before discovery is asked again. Most clusters lack it.
const absentFor = 10 * time.Second

// View is a client for group snapshots. Without their API, its calls fail so that kube.NotServed says so.
type View struct {
	client.Client

	mutex       sync.Mutex
	absent      error
	absentSince time.Time
}

// NewView makes no call to the cluster.
func NewView(c client.Client) *View { return &View{Client: c} }

// kindFor returns the group kind that stands behind an object or a list.
func kindFor(object runtime.Object) (kind schema.GroupKind, translated bool) {
	switch object.(type) {
	case *snapshotv1.VolumeSnapshot, *snapshotv1.VolumeSnapshotList:
		return SnapshotKind, true
	case *snapshotv1.VolumeSnapshotContent, *snapshotv1.VolumeSnapshotContentList:
		return ContentKind, true
	case *snapshotv1.VolumeSnapshotClass, *snapshotv1.VolumeSnapshotClassList:
		return ClassKind, true
	}
	return kind, false
}

func (v *View) served(kind schema.GroupKind) (schema.GroupVersionKind, error) {
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.absent != nil && time.Since(v.absentSince) < absentFor {
		return schema.GroupVersionKind{}, v.absent
	}
	mapping, err := v.RESTMapper().RESTMapping(kind)
	if err == nil && !slices.Contains(versions, mapping.GroupVersionKind.Version) {
		err = &meta.NoKindMatchError{GroupKind: kind, SearchedVersions: versions}
	}
	if meta.IsNoMatchError(err) {
		v.absent, v.absentSince = err, time.Now()
	}
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	return mapping.GroupVersionKind, nil
}

// call makes one call with the real object of a name, and leaves what came back in into.
func (v *View) call(kind schema.GroupKind, key client.ObjectKey, into client.Object, do func(*unstructured.Unstructured) error) error {
	version, err := v.served(kind)
	if err != nil {
		return err
	}
	actual := &unstructured.Unstructured{}
	actual.SetGroupVersionKind(version)
	actual.SetNamespace(key.Namespace)
	actual.SetName(key.Name)
	if err := do(actual); err != nil || into == nil {
		return err
	}
	return Show(actual, into)
}

// Get implements client.Reader.
func (v *View) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	kind, translated := kindFor(object)
	if !translated {
		return v.Client.Get(ctx, key, object, options...)
	}
	return v.call(kind, key, object, func(actual *unstructured.Unstructured) error { return v.Client.Get(ctx, key, actual, options...) })
}

// Create implements client.Writer.
func (v *View) Create(ctx context.Context, object client.Object, options ...client.CreateOption) error {
	kind, translated := kindFor(object)
	if !translated {
		return v.Client.Create(ctx, object, options...)
	}
	return v.call(kind, client.ObjectKeyFromObject(object), object, func(actual *unstructured.Unstructured) error {
		if err := fill(actual, object); err != nil {
			return err
		}
		return v.Client.Create(ctx, actual, options...)
	})
}

// Patch takes changes to metadata and to the deletion policy, which have the same place in both shapes.
func (v *View) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	kind, translated := kindFor(object)
	if !translated {
		return v.Client.Patch(ctx, object, patch, options...)
	}
	data, err := patch.Data(object)
	if err != nil {
		return err
	}
	return v.call(kind, client.ObjectKeyFromObject(object), object, func(actual *unstructured.Unstructured) error {
		return v.Client.Patch(ctx, actual, client.RawPatch(patch.Type(), []byte(toGroupKeys.Replace(string(data)))), options...)
	})
}

// Delete implements client.Writer.
func (v *View) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	kind, translated := kindFor(object)
	if !translated {
		return v.Client.Delete(ctx, object, options...)
	}
	return v.call(kind, client.ObjectKeyFromObject(object), nil, func(actual *unstructured.Unstructured) error {
		return v.Client.Delete(ctx, actual, options...)
	})
}

func (v *View) emptyList(kind schema.GroupKind) (*unstructured.UnstructuredList, error) {
	version, err := v.served(kind)
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(version.GroupVersion().WithKind(kind.Kind + "List"))
	return list, err
}

// List implements client.Reader.
func (v *View) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	kind, translated := kindFor(list)
	if !translated {
		return v.Client.List(ctx, list, options...)
	}
	actual, err := v.emptyList(kind)
	if err != nil {
		return err
	}
	if err := v.Client.List(ctx, actual, options...); err != nil {
		return err
	}
	items := make([]runtime.Object, len(actual.Items))
	for i := range actual.Items {
		if items[i], err = shown(&actual.Items[i]); err != nil {
			return err
		}
	}
	list.SetContinue(actual.GetContinue())
	return meta.SetList(list, items)
}

type watchingView struct {
	*View
	watcher client.WithWatch
}

// NewWatchingView is NewView for a caller that waits.
func NewWatchingView(c client.WithWatch) client.WithWatch { return watchingView{NewView(c), c} }

func (v watchingView) Watch(ctx context.Context, list client.ObjectList, options ...client.ListOption) (watch.Interface, error) {
	kind, translated := kindFor(list)
	if !translated {
		return v.watcher.Watch(ctx, list, options...)
	}
	actual, err := v.emptyList(kind)
	if err != nil {
		return nil, err
	}
	watcher, err := v.watcher.Watch(ctx, actual, options...)
	if err != nil {
		return nil, err
	}
	// Unlike watch.Filter, this ends when its reader stops reading.
	events := make(chan watch.Event)
	proxy := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer watcher.Stop()
		for event := range watcher.ResultChan() {
			select {
			case events <- shownEvent(event):
			case <-proxy.StopChan():
				return
			}
		}
	}()
	return proxy, nil
}

// shownEvent leaves an event that it cannot translate as it is, which its reader takes for a broken watch.
func shownEvent(event watch.Event) watch.Event {
	actual, isObject := event.Object.(*unstructured.Unstructured)
	if !isObject || event.Type == watch.Error {
		return event
	}
	if object, err := shown(actual); err == nil {
		event.Object = object
	}
	return event
}
