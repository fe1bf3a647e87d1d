package retention

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/retention"
)

// carryOut does the tasks that a live reading of their namespace confirms.
func (s *sweeper) carryOut(ctx context.Context, namespace string, batch []task) []error {
	// Pods and workloads are the costly part, and no verdict depends on them while the set exists.
	withUsers := slices.ContainsFunc(batch, func(t task) bool { return t.phase != retention.Active })
	live, err := s.readLive(ctx, namespace, withUsers)
	if err != nil {
		return []error{fmt.Errorf("reading namespace %s: %w", namespace, err)}
	}
	return kube.Each(workers, len(batch), func(i int) error { return s.confirmAndDo(ctx, batch[i], live) })
}

// liveView is a namespace as the API server has it.
type liveView struct {
	scene *retention.Scene
	// watchIsBehind has the names of sets that came or went without the watch having seen it yet. Only the watch knows how a set went.
	watchIsBehind map[string]bool
}

// readLive reads sets and workloads before pods: once they are gone, they make no more pods.
func (s *sweeper) readLive(ctx context.Context, namespace string, withUsers bool) (liveView, error) {
	liveSets, err := s.store.liveSets(ctx, namespace)
	if err != nil {
		return liveView{}, err
	}
	var workloads []retention.Workload
	var pods retention.Pods
	if withUsers {
		if workloads, err = s.store.liveWorkloads(ctx, namespace); err != nil {
			return liveView{}, err
		}
		if err = s.store.livePods(ctx, namespace, pods.Add); err != nil {
			return liveView{}, err
		}
	}
	annotations, err := s.store.namespaceAnnotations(ctx, namespace)
	if err != nil {
		return liveView{}, err
	}
	watched, departed := s.sets.inNamespace(namespace)
	sets, watchIsBehind := mergeSets(watched, liveSets)
	scene := retention.NewScene(annotations, sets, departed, nil)
	scene.SetPods(pods)
	scene.AddWorkloads(workloads...)
	// The watch's copy of a set may have an older pod template.
	for i := range liveSets {
		scene.AddWorkloads(retention.WorkloadOf(&liveSets[i]))
	}
	return liveView{scene, watchIsBehind}, nil
}

// mergeSets prefers the watch's copy of a set: one that was orphaned may have lost the finalizer that says so.
func mergeSets(watched []*appsv1.StatefulSet, live []appsv1.StatefulSet) (sets []*appsv1.StatefulSet, watchIsBehind map[string]bool) {
	sets, watchIsBehind = slices.Clone(watched), map[string]bool{}
	watchedUIDs := map[string]types.UID{}
	for _, set := range watched {
		watchedUIDs[set.Name] = set.UID
		watchIsBehind[set.Name] = true
	}
	for i := range live {
		set := &live[i]
		uid, isWatched := watchedUIDs[set.Name]
		watchIsBehind[set.Name] = uid != set.UID
		if !isWatched {
			sets = append(sets, set)
		}
	}
	return sets, watchIsBehind
}

// confirmAndDo judges again, live. The claim itself needs no second read, as every write is conditional on its version.
func (s *sweeper) confirmAndDo(ctx context.Context, t task, live liveView) error {
	again := s.options.Policy.Decide(t.claim, live.scene, s.clock.Now())
	if live.watchIsBehind[again.Set] || again.Phase != t.phase || again.Delete != t.delete || !again.Delete && len(again.Edits) == 0 {
		return errStale
	}
	var err error
	if again.Delete {
		err = s.remove(ctx, t.claim, again)
	} else {
		err = s.annotate(ctx, t.claim, again)
	}
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return errStale
	}
	return err
}

func (s *sweeper) annotate(ctx context.Context, claim *corev1.PersistentVolumeClaim, verdict retention.Verdict) error {
	if s.drift.tooManyRepairs(claim, verdict, s.clock.Now()) {
		if verdict.Phase == retention.Paused {
			return nil
		}
		return s.pause(ctx, claim)
	}
	if err := s.store.annotate(ctx, claim, verdict.Edits); err != nil {
		return err
	}
	s.drift.wrote(claim, verdict, s.clock.Now())
	if verdict.Phase == retention.Blocked {
		s.events.recordOnce(claim, verdict.Notice)
	} else {
		s.events.record(claim, verdict.Notice)
	}
	return nil
}

func (s *sweeper) pause(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	if err := s.store.annotate(ctx, claim, map[string]*string{keys.ReconcilePaused: ptr.To("true")}); err != nil {
		return err
	}
	s.drift.reset(claim)
	s.events.record(claim, retention.Notice{Reason: "ReconcilePaused", Warning: true, Message: fmt.Sprintf(
		"is paused, and will not be deleted: something keeps editing its retention annotations. Stop that, then remove %s", keys.ReconcilePaused)})
	return nil
}

func (s *sweeper) remove(ctx context.Context, claim *corev1.PersistentVolumeClaim, verdict retention.Verdict) error {
	if s.options.NoDelete {
		s.events.recordOnce(claim, wouldDelete(verdict))
		return nil
	}
	// The batch's reading has aged, and making the set again is how people save their claims.
	exists, err := s.store.setExists(ctx, claim.Namespace, verdict.Set)
	if err != nil {
		return err
	}
	if exists {
		return errStale
	}
	if err := s.store.remove(ctx, claim, "its window ended at "+verdict.Deadline.Format(time.RFC3339)); err != nil {
		return err
	}
	deletionsCounter.Inc()
	s.events.record(claim, verdict.Notice)
	return nil
}

func wouldDelete(verdict retention.Verdict) retention.Notice {
	return retention.Notice{Reason: "WouldDelete", Message: "would be deleted, but for --no-delete: it has been due since " + verdict.Deadline.Format(time.RFC3339)}
}
