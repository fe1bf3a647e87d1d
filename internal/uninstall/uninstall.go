package uninstall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// Uninstaller looks at every kind that a cluster serves, as a restore can have marked any.
type Uninstaller struct {
	Client          client.WithWatch
	API             *kube.API
	VeleroNamespace string
	// Workers bounds the calls in flight.
	Workers int
	// LeaseWait is how long a Lease must stand still to count as abandoned. It is timed here, so no two clocks are compared.
	LeaseWait time.Duration
}

// Item is an object that has something of Holdfast's.
type Item struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	Verdict
	Done  bool   `json:"done"`
	Error string `json:"error,omitempty"`

	object *metav1.PartialObjectMetadata
}

// Changes reports whether carrying the item out writes to the cluster.
func (i Item) Changes() bool { return i.Action == Unmark || i.Action == Delete }

// Plan judges every object, and changes nothing. It fails if a kind cannot be listed: that kind may have a hold.
func (u Uninstaller) Plan(ctx context.Context) ([]Item, error) {
	// What cannot be patched, such as a pod's metrics, was never marked.
	resources := slices.DeleteFunc(slices.Clone(u.API.Resources), func(resource metav1.APIResource) bool {
		return resource.Kind == "Event" || !slices.Contains(resource.Verbs, "list") || !slices.Contains(resource.Verbs, "patch")
	})
	found := make([][]Item, len(resources))
	errs := kube.Each(u.Workers, len(resources), func(i int) (err error) {
		found[i], err = u.planKind(ctx, schema.GroupVersionKind{Group: resources[i].Group, Version: resources[i].Version, Kind: resources[i].Kind})
		return err
	})
	plan := slices.Concat(found...)
	slices.SortFunc(plan, func(a, b Item) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return plan, cmp.Or(errs...)
}

func (u Uninstaller) planKind(ctx context.Context, kind schema.GroupVersionKind) ([]Item, error) {
	var plan []Item
	for next := ""; ; {
		var page metav1.PartialObjectMetadataList
		page.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
		err := u.Client.List(ctx, &page, client.Limit(500), client.Continue(next))
		if err != nil && !kube.NotServed(err) {
			return nil, fmt.Errorf("looking for Holdfast's marks on each %s: %w", kind.GroupKind(), err)
		}
		for _, object := range page.Items {
			object.SetGroupVersionKind(kind)
			item, err := u.judge(ctx, &object)
			if err != nil {
				return nil, err
			}
			if item.Action != "" {
				plan = append(plan, item)
			}
		}
		if next = page.Continue; next == "" {
			return plan, nil
		}
	}
}

// judge returns an item without an action if the object has gone meanwhile.
func (u Uninstaller) judge(ctx context.Context, object *metav1.PartialObjectMetadata) (Item, error) {
	f := facts{object: object, inVelerosNamespace: object.Namespace == u.VeleroNamespace}
	switch {
	case f.is(kube.VolumeKind) && trash.HasMarks(object):
		volume, err := kube.Find[corev1.PersistentVolume](ctx, u.Client, "", object.Name)
		if volume == nil {
			return Item{}, err
		}
		f.volume, object.ObjectMeta = volume, volume.ObjectMeta
	case f.isOwnLease():
		lease, renewed, err := u.watchLease(ctx, object)
		if lease == nil || err != nil {
			return Item{}, err
		}
		f.renewed, object.ObjectMeta = renewed, lease.ObjectMeta
	}
	return Item{APIVersion: object.APIVersion, Kind: object.Kind, Namespace: object.Namespace, Name: object.Name, Verdict: decide(f), object: object}, nil
}

// watchLease waits until a Lease is renewed, given up or deleted, or has stood still for LeaseWait.
func (u Uninstaller) watchLease(ctx context.Context, seen metav1.Object) (_ *coordinationv1.Lease, renewed bool, _ error) {
	started := time.Now()
	lease, err := kube.Await(ctx, u.Client, seen.GetNamespace(), seen.GetName(), func(lease *coordinationv1.Lease) bool {
		// A drill's Lease names no holder. A controller that stops writes an empty one.
		if lease == nil || ptr.Equal(lease.Spec.HolderIdentity, new("")) {
			return true
		}
		renewed = lease.ResourceVersion != seen.GetResourceVersion()
		return renewed || time.Since(started) >= u.LeaseWait
	})
	return lease, renewed, err
}

// ErrBlocked means that a plan has an item that blocks it. Nothing was changed.
var ErrBlocked = errors.New("nothing was changed, as Holdfast is still at work in this cluster")

// Blocked reports whether a plan may not be carried out.
func Blocked(plan []Item) bool {
	return slices.ContainsFunc(plan, func(item Item) bool { return item.Action == Block })
}

// CarryOut tries every item, whatever became of the others, and notes in each how that went.
func (u Uninstaller) CarryOut(ctx context.Context, plan []Item) error {
	if Blocked(plan) {
		return ErrBlocked
	}
	kube.Each(u.Workers, len(plan), func(i int) error {
		if !plan[i].Changes() {
			return nil
		}
		if err := client.IgnoreNotFound(u.carryOut(ctx, plan[i])); err != nil {
			plan[i].Error = err.Error()
		}
		plan[i].Done = plan[i].Error == ""
		return nil
	})
	return nil
}

// carryOut judges an object again if it has changed, and goes on only if the verdict is still the one that was shown.
func (u Uninstaller) carryOut(ctx context.Context, shown Item) error {
	const why = "Holdfast is being uninstalled"
	judged := shown
	return retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		if judged.object == nil {
			if judged, err = u.judgeAgain(ctx, shown); err != nil || judged.Action == "" {
				return err
			}
		}
		if judged.Action != shown.Action || !slices.Equal(judged.Marks, shown.Marks) {
			return errors.New("it has changed since the plan was made. Run this again")
		}
		object := judged.object
		judged.object = nil
		if judged.Action == Delete {
			return destroy.Bookkeeping(ctx, u.Client, object, why)
		}
		return destroy.Marks(ctx, u.Client, object, judged.Marks, why)
	})
}

func (u Uninstaller) judgeAgain(ctx context.Context, shown Item) (Item, error) {
	object := &metav1.PartialObjectMetadata{TypeMeta: shown.object.TypeMeta}
	if err := u.Client.Get(ctx, client.ObjectKeyFromObject(shown.object), object); err != nil {
		return Item{}, err
	}
	object.TypeMeta = shown.object.TypeMeta
	return u.judge(ctx, object)
}
