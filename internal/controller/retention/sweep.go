package retention

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/retention"
)

const (
	// batchSize is how many claims share one live reading of their namespace.
	batchSize = 128
	// catchUpIn is when to look again after the cache proved stale.
	catchUpIn = 500 * time.Millisecond
)

// errStale means that the cluster is not as the cache said.
var errStale = errors.New("the cache is behind")

// sweeper carries out retention's verdicts, a namespace at a time.
type sweeper struct {
	options Options
	store   claimStore
	clock   clock.PassiveClock
	events  eventRecorder
	sets    setLog
	drift   driftLog
	tallies tallies
	rests   restLog
}

// task is a claim that needs a change, going by the cache.
type task struct {
	claim  *corev1.PersistentVolumeClaim
	phase  retention.Phase
	delete bool
}

// sweep returns when the namespace needs its next look, or zero if only a change calls for one.
func (s *sweeper) sweep(ctx context.Context, namespace string) (time.Time, error) {
	began := s.clock.Now()
	tasks, next, err := s.findTasks(ctx, namespace)
	if err != nil {
		return time.Time{}, err
	}
	var errs []error
	for batch := range slices.Chunk(tasks, batchSize) {
		errs = append(errs, s.carryOut(ctx, namespace, batch)...)
	}
	if errors.Join(errs...) == nil {
		s.sets.forget(namespace, began.Add(-rememberSetsFor))
		return next, nil
	}
	// One error stands for all: a webhook that refuses one claim refuses thousands.
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !errors.Is(err, errStale) }); i >= 0 {
		return next, errs[i]
	}
	return earlier(next, s.clock.Now().Add(catchUpIn)), nil
}

// findTasks judges every claim from the cache.
func (s *sweeper) findTasks(ctx context.Context, namespace string) (tasks []task, next time.Time, err error) {
	found := s.rests.begin(namespace)
	claims, pods, err := s.store.cached(ctx, namespace)
	if err != nil {
		return nil, next, err
	}
	sets, departed := s.sets.inNamespace(namespace)
	var annotations map[string]string
	var workloads []retention.Workload
	if len(sets)+len(departed) > 0 || slices.ContainsFunc(claims, hasRetentionState) {
		if annotations, err = s.store.namespaceAnnotations(ctx, namespace); err != nil {
			return nil, next, fmt.Errorf("reading namespace %s: %w", namespace, err)
		}
		if workloads, err = s.store.cachedWorkloads(ctx, namespace); err != nil {
			return nil, next, err
		}
		next = s.clock.Now().Add(s.options.ResyncInterval)
	}
	lasting := map[types.UID]bool{}
	for _, set := range sets {
		notice := s.options.Policy.Review(set)
		lasting[set.UID] = notice.Reason != ""
		s.events.recordOnce(set, notice)
	}
	var counted tally
	scene, now := retention.NewScene(annotations, sets, departed, pods), s.clock.Now()
	scene.AddWorkloads(workloads...)
	for i := range claims {
		claim := &claims[i]
		verdict := s.options.Policy.Decide(claim, scene, now)
		counted.add(claim, verdict.Phase)
		if verdict.Notice.Reason != "" {
			lasting[claim.UID] = true
		}
		if verdict.Deadline.After(now) {
			next, found.deadline = earlier(next, verdict.Deadline), earlier(found.deadline, verdict.Deadline)
		}
		switch {
		case verdict.Delete && s.options.NoDelete && s.events.alreadyRecorded(claim, wouldDelete(verdict)):
		case verdict.Delete || len(verdict.Edits) > 0:
			tasks = append(tasks, task{claim, verdict.Phase, verdict.Delete})
		default:
			s.events.recordOnce(claim, verdict.Notice)
		}
	}
	s.tallies.set(namespace, counted)
	s.events.keepOnly(namespace, lasting)
	// Only a namespace that has resyncs needs the note. A departed set is forgotten by the clock.
	found.annotations, found.settled = annotations, len(tasks)+len(departed) == 0
	if next.IsZero() {
		s.rests.disturb(namespace)
	}
	return tasks, next, nil
}

func hasRetentionState(claim corev1.PersistentVolumeClaim) bool {
	return claim.Annotations[keys.Retention] != "" || claim.Annotations[keys.CleanerSet] != ""
}

// earlier takes the zero time for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || b.Before(a) {
		return b
	}
	return a
}
