package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// userSnapshots are the snapshots of one namespace that the backup should have. Nil stands for none.
type userSnapshots struct {
	wanted []*holds.Snapshot
	// carrierListed says that Velero has its own copy of the carrier, which outlives the namespace.
	carrierListed bool

	// done is closed when no snapshot is waited for any more. recorded is complete from then on.
	done     chan struct{}
	recorded []records.Snapshot
	// stopWaiting gives up on those that are not ready, for a reason.
	stopWaiting context.CancelCauseFunc
}

func (u *userSnapshots) names() []string {
	var names []string
	for _, record := range u.await() {
		names = append(names, record.Name)
	}
	return names
}

func (u *userSnapshots) await() []records.Snapshot {
	if u == nil {
		return nil
	}
	<-u.done
	return slices.Clone(u.recorded)
}

// holdUserSnapshots holds the ready snapshots of all namespaces before it returns, and the others as they turn ready.
func (s *Session) holdUserSnapshots(ctx context.Context, settings *settings, taken survey, listed []*holds.Snapshot) {
	var ready []*holds.Snapshot
	var having []*surveyed
	for _, snapshot := range listed {
		found := taken[snapshot.Namespace]
		if found == nil || !s.wantsSnapshot(ctx, settings.filter, snapshot, found.groups.OwnerOf(snapshot)) {
			continue
		}
		if found.snapshots == nil {
			found.snapshots = &userSnapshots{done: make(chan struct{})}
			having = append(having, found)
		}
		found.snapshots.wanted = append(found.snapshots.wanted, snapshot)
		if canBeHeld(snapshot) {
			ready = append(ready, snapshot)
		}
	}
	recorded := s.holdAll(ctx, settings.cluster, taken, ready)
	kube.Each(s.Config.Concurrency, len(having), func(i int) error {
		having[i].snapshots.carrierListed = s.veleroListedCarrier(ctx, having[i].namespace.Name)
		return nil
	})
	for _, found := range having {
		found.snapshots.recorded = recorded[found.namespace.Name]
		waiting, stop := context.WithCancelCause(ctx)
		found.snapshots.stopWaiting = stop
		go s.holdOnceReady(ctx, waiting, settings.cluster, found)
	}
}

func canBeHeld(snapshot *holds.Snapshot) bool {
	return snapshots.Ready(snapshot) && snapshot.DeletionTimestamp == nil
}

// veleroListedCarrier is false in doubt.
func (s *Session) veleroListedCarrier(ctx context.Context, namespace string) bool {
	if filters.Narrowed(s.backup) {
		return false
	}
	carrier, _ := kube.Find[corev1.ConfigMap](ctx, s.Client, namespace, records.CarrierName)
	return carrier != nil && carrier.DeletionTimestamp == nil && !filters.LabelledOut(carrier)
}

// hurryUserSnapshots shortens the wait for a namespace's snapshots, because a frozen pod is about to wait for it too.
func (s *Session) hurryUserSnapshots(namespace string) {
	found, _ := s.surveyOf(namespace)
	if found == nil || found.snapshots == nil {
		return
	}
	limit := s.Config.HookErrorTimeout
	time.AfterFunc(limit, func() {
		found.snapshots.stopWaiting(fmt.Errorf("it was not ready within %s, and a pod was waiting between its backup hooks", limit))
	})
}

func (s *Session) holdOnceReady(ctx, waiting context.Context, cluster string, found *surveyed) {
	defer close(found.snapshots.done)
	timedOut := fmt.Errorf("it was not ready within %s", s.cutter.Timeout)
	waiting, cancel := context.WithTimeoutCause(waiting, s.cutter.Timeout, timedOut)
	defer cancel()
	unready := slices.DeleteFunc(slices.Clone(found.snapshots.wanted), canBeHeld)
	name := found.namespace.Name
	recorded := make([][]records.Snapshot, len(unready))
	kube.Each(s.Config.Concurrency, len(unready), func(i int) error {
		ready, err := s.awaitReady(ctx, waiting, unready[i])
		if err != nil {
			s.warnOfLeftOut(ctx, found, unready[i], err)
			return nil
		}
		// It is held now, as the namespace may be deleted while a slower one is waited for.
		recorded[i] = s.holdAll(ctx, cluster, survey{name: found}, []*holds.Snapshot{ready})[name]
		return nil
	})
	found.snapshots.recorded = append(found.snapshots.recorded, slices.Concat(recorded...)...)
}

var errBeingDeleted = errors.New("it is being deleted")

const wakeMemberEvery = 5 * time.Second

// awaitReady returns a snapshot once it is ready, or else why it will not be before waiting ends.
func (s *Session) awaitReady(ctx, waiting context.Context, listed *holds.Snapshot) (*holds.Snapshot, error) {
	gone := func(now *holds.Snapshot) bool {
		return now == nil || now.UID != listed.UID || now.DeletionTimestamp != nil
	}
	var logged string
	var woken time.Time
	current, err := kube.Await(waiting, s.Client, listed.Namespace, listed.Name, func(now *holds.Snapshot) bool {
		if gone(now) || snapshots.Ready(now) || snapshots.Failed(now, time.Now()) {
			return true
		}
		if complaint := snapshots.Complaint(now); complaint != logged && complaint != "" {
			logged = complaint
			s.logIn(now.Namespace).Infof("VolumeSnapshot %s: waiting for it to turn ready, despite an error: %s", kube.Name(now), complaint)
		}
		if groups.OwnerOf(now) != nil && time.Since(woken) > wakeMemberEvery {
			woken = time.Now()
			content, _ := snapshots.ContentOf(waiting, s.Client, now) // The next try makes up for one that fails.
			s.cutter.WakeMember(waiting, content)
		}
		return false
	})
	if waiting.Err() != nil {
		// Its turn may have come only after the others had used the time up.
		current, err = kube.Find[holds.Snapshot](ctx, s.Client, listed.Namespace, listed.Name)
	}
	switch {
	case err != nil:
		return nil, err
	case gone(current):
		return nil, errBeingDeleted
	case snapshots.Failed(current, time.Now()):
		return nil, fmt.Errorf("it has failed%s. Take it again, or delete it", snapshots.ErrorSuffix(current))
	case !snapshots.Ready(current):
		return nil, fmt.Errorf("%w%s. Back up again later, or raise --csi-snapshot-timeout", context.Cause(waiting), snapshots.ErrorSuffix(current))
	}
	return current, nil
}

// warnOfLeftOut counts a snapshot as missing, unless its owner deleted it: then the backup is as they want it.
func (s *Session) warnOfLeftOut(ctx context.Context, found *surveyed, snapshot *holds.Snapshot, cause error) {
	beingDeleted := errors.Is(cause, errBeingDeleted) || errors.Is(cause, holds.ErrGoing) && !errors.Is(cause, holds.ErrGroupNotHeld)
	if beingDeleted && !s.isDeleted(ctx, found.namespace) {
		s.logIn(snapshot.Namespace).Warnf("VolumeSnapshot %s was left out of this backup: %v", kube.Name(snapshot), cause)
		return
	}
	s.logGap(records.GapSnapshot, snapshot.Namespace, snapshot.Name).Warnf("VolumeSnapshot %s is not in this backup: %v", kube.Name(snapshot), cause)
}
