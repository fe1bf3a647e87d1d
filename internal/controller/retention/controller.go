// Package retention is the controller that deletes the claims of a deleted StatefulSet after a window.
// The decision is in pkg/retention. This package gathers its facts and carries it out.
package retention

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/holdfast-dev/holdfast/pkg/retention"
)

const (
	// sweepAfter lets a burst of changes in a namespace end in one sweep.
	sweepAfter = 100 * time.Millisecond
	// namespacesAtOnce keeps a busy namespace from delaying the deadlines of others.
	namespacesAtOnce = 4
	// workers bounds the calls that one sweep has in flight.
	workers = 8
)

// Options are retention's flags.
type Options struct {
	Policy retention.Policy
	// Namespace limits retention. Empty means all.
	Namespace      string
	ResyncInterval time.Duration
	NoDelete       bool
	// WorkloadKinds are those that the account may read.
	WorkloadKinds []WorkloadKind
}

// namespaceQueue has the names of namespaces. A set's claims and pods are judged together.
type namespaceQueue = workqueue.TypedRateLimitingInterface[string]

// reconciler runs the sweeper when something changes, and when a deadline comes.
type reconciler struct {
	*sweeper
	cache cache.Cache
	// queue is set before the first reconcile.
	queue    namespaceQueue
	setsSeen atomic.Bool
}

// Add adds the controller to a manager. The manager's cache notices changes, and live confirms them before any write.
func Add(mgr manager.Manager, live client.Client, log logrus.FieldLogger, options Options) error {
	r := &reconciler{cache: mgr.GetCache(), sweeper: &sweeper{
		options: options, clock: clock.RealClock{},
		store:  apiClaimStore{cache: mgr.GetCache(), api: live, workloadKinds: options.WorkloadKinds},
		events: eventRecorder{log: log, events: mgr.GetEventRecorderFor("holdfast")},
	}}
	c, err := controller.NewTyped("retention", mgr, controller.TypedOptions[string]{
		Reconciler: r, MaxConcurrentReconciles: namespacesAtOnce,
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[string](catchUpIn, options.ResyncInterval),
	})
	if err != nil {
		return err
	}
	log.WithFields(logrus.Fields{
		"controller-id": options.Policy.ControllerID, "namespace": options.Namespace, "label-selector": options.Policy.Selector.String(),
		"delete-after": options.Policy.Window, "no-delete": options.NoDelete,
	}).Info("Retention is on")
	for _, kind := range options.WorkloadKinds {
		if err := c.Watch(watchKind(r, kind.Object, needsOtherClaims)); err != nil {
			return err
		}
	}
	return errors.Join(
		c.Watch(source.TypedFunc[string](r.watchSets)),
		c.Watch(watchKind(r, &corev1.PersistentVolumeClaim{}, func(_, _ *corev1.PersistentVolumeClaim) bool { return true })),
		c.Watch(watchKind(r, &corev1.Pod{}, func(was, is *corev1.Pod) bool {
			return was.UID != is.UID || !reflect.DeepEqual(was.OwnerReferences, is.OwnerReferences)
		})),
	)
}

func (r *reconciler) Reconcile(ctx context.Context, namespace string) (reconcile.Result, error) {
	if !r.setsSeen.Load() {
		return reconcile.Result{RequeueAfter: sweepAfter}, nil
	}
	var err error
	next, rests := r.stillRests(ctx, namespace)
	if !rests {
		next, err = r.sweep(ctx, namespace)
	}
	if ctx.Err() != nil {
		return reconcile.Result{}, nil
	}
	// A Result's delay is dropped with an error, and one claim's trouble must not move another's deadline.
	if !next.IsZero() {
		r.queue.AddAfter(namespace, time.Until(next))
	}
	return reconcile.Result{}, err
}

func (r *reconciler) enqueue(object client.Object, queue namespaceQueue) {
	r.rests.disturb(object.GetNamespace())
	if r.options.Namespace == "" || r.options.Namespace == object.GetNamespace() {
		queue.AddAfter(object.GetNamespace(), sweepAfter)
	}
}

func watchKind[T client.Object](r *reconciler, kind T, matters func(was, is T) bool) source.TypedSource[string] {
	return source.TypedKind(r.cache, kind, handler.TypedFuncs[T, string]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[T], queue namespaceQueue) { r.enqueue(e.Object, queue) },
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[T], queue namespaceQueue) { r.enqueue(e.Object, queue) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[T], queue namespaceQueue) {
			r.rests.disturb(e.ObjectNew.GetNamespace())
			if matters(e.ObjectOld, e.ObjectNew) {
				r.enqueue(e.ObjectNew, queue)
			}
		},
	})
}

// watchSets feeds the setLog. It waits for its own handler to have seen every set, which source.Kind does not.
func (r *reconciler) watchSets(ctx context.Context, queue namespaceQueue) error {
	r.queue = queue
	informer, err := r.cache.GetInformer(ctx, &appsv1.StatefulSet{}, cache.BlockUntilSynced(false))
	if err != nil {
		return err
	}
	note := func(object any, gone time.Time) {
		if missed, is := object.(toolscache.DeletedFinalStateUnknown); is {
			object = missed.Obj
		}
		if set, is := object.(*appsv1.StatefulSet); is {
			r.sets.observe(set, gone)
			r.enqueue(set, queue)
		}
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { note(object, time.Time{}) },
		UpdateFunc: func(_, object any) { note(object, time.Time{}) },
		DeleteFunc: func(object any) { note(object, r.clock.Now()) },
	})
	if err != nil {
		return err
	}
	go func() { r.setsSeen.Store(toolscache.WaitForCacheSync(ctx.Done(), registration.HasSynced)) }()
	return nil
}
