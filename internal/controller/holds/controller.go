// Package holds is the controller that does for held snapshots what a plugin process cannot wait for.
package holds

import (
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/source"

	trashops "github.com/holdfast-dev/holdfast/internal/trash"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

const (
	// workers bounds the calls that one sweep has in flight.
	workers = 8
	// gatherFor lets a burst of changes, such as a restore's, end in one sweep.
	gatherFor = time.Second
	// roundEvery catches what changes with no event: a grace that runs out, or a Secret that appears.
	roundEvery = time.Minute
)

// Sweep is the controller's one request. What has changed is noted beside it, so that many snapshots share their reads.
type Sweep struct{}

type sweepQueue = workqueue.TypedRateLimitingInterface[Sweep]

// Reconciler finishes the deletions of backups, removes leftover cuts, and settles every tracked snapshot.
type Reconciler struct {
	live   client.Client
	ledger *holds.Ledger
	log    logrus.FieldLogger
	events record.EventRecorder
	// heldVolumes returns the volumes that a backup holds, or has held. They may be out of date.
	heldVolumes func(context.Context) ([]corev1.PersistentVolume, error)

	changed   changeLog
	lastRound time.Time
	// unfinished has the handles that each round looks at, and blocked what was last said of those that cannot be destroyed.
	unfinished map[holds.Handle]bool
	blocked    map[holds.Handle]string
	// backups is the last list of them. empty says of each that was judged whether it has nothing, or only a deleted namespace's leftovers.
	backups []velerov1.Backup
	empty   map[types.UID]bool
}

// NewReconciler returns a Reconciler with at most workers calls in flight. live must not read from a cache.
func NewReconciler(live client.WithWatch, workers int, log logrus.FieldLogger, events record.EventRecorder) *Reconciler {
	return &Reconciler{
		live: live, ledger: holds.NewWatchingLedger(live, workers), log: log, events: events,
		heldVolumes: func(ctx context.Context) ([]corev1.PersistentVolume, error) { return trashops.ListEverHeld(ctx, live) },
		unfinished:  map[holds.Handle]bool{}, blocked: map[holds.Handle]string{},
	}
}

// Add registers the controller with a manager. live must not read from a cache. volumesAreCached says that the trash runs.
func Add(mgr manager.Manager, live client.WithWatch, log logrus.FieldLogger, volumesAreCached bool) error {
	r := NewReconciler(live, workers, log, mgr.GetEventRecorderFor("holdfast"))
	if volumesAreCached {
		r.heldVolumes = func(ctx context.Context) ([]corev1.PersistentVolume, error) {
			return cachedEverHeld(ctx, mgr.GetCache())
		}
	}
	c, err := controller.NewTyped("holds", mgr, controller.TypedOptions[Sweep]{
		Reconciler: r, RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[Sweep](time.Second, roundEvery),
	})
	if err != nil {
		return err
	}
	return errors.Join(
		whenServed(mgr, log, &holds.Content{}, func() error {
			return errors.Join(c.Watch(sweepOn(mgr, &holds.Content{}, r.noteContent)), c.Watch(sweepOn(mgr, &corev1.PersistentVolumeClaim{}, r.noteClaim)))
		}),
		whenServed(mgr, log, &holds.Snapshot{}, func() error { return c.Watch(sweepOn(mgr, &holds.Snapshot{}, r.noteSnapshot)) }),
		whenServed(mgr, log, &velerov1.Backup{}, func() error { return c.Watch(sweepOn(mgr, &velerov1.Backup{}, r.NoteBackup)) }),
	)
}

// sweepOn tells note of each object that appears, changes or goes, and asks for a sweep if note says so.
func sweepOn[T client.Object](mgr manager.Manager, kind T, note func(T) bool) source.TypedSource[Sweep] {
	notice := func(object T, queue sweepQueue) {
		if note(object) {
			queue.AddAfter(Sweep{}, delayAfter(object))
		}
	}
	return source.TypedKind(mgr.GetCache(), kind, handler.TypedFuncs[T, Sweep]{
		CreateFunc: func(_ context.Context, e event.TypedCreateEvent[T], queue sweepQueue) { notice(e.Object, queue) },
		DeleteFunc: func(_ context.Context, e event.TypedDeleteEvent[T], queue sweepQueue) { notice(e.Object, queue) },
		UpdateFunc: func(_ context.Context, e event.TypedUpdateEvent[T], queue sweepQueue) {
			if !onlyRevised(e.ObjectOld, e.ObjectNew) {
				notice(e.ObjectNew, queue)
			}
		},
	})
}

// delayAfter is zero for a backup that is being deleted. Starting before the plugin does keeps the two out of each other's way.
func delayAfter(changed client.Object) time.Duration {
	if backup, is := changed.(*velerov1.Backup); is && backup.Status.Phase == velerov1.BackupPhaseDeleting {
		return 0
	}
	return gatherFor
}

// onlyRevised is true of the write with which a sweep confirms its index. If that led to another sweep, a step that is refused would be tried without a pause.
func onlyRevised(was, is client.Object) bool {
	content, isContent := is.(*holds.Content)
	return isContent && holds.OnlyRevised(was.(*holds.Content), content)
}
