package retention

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	testingclock "k8s.io/utils/clock/testing"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/retention"
)

// world is one namespace, its caches, and the truth about each claim. Its objects are replaced and never edited.
type world struct {
	t       *testing.T
	mutex   sync.Mutex
	clock   *testingclock.FakePassiveClock
	serial  int
	history []string

	sets   map[string]*appsv1.StatefulSet
	pods   map[string]*corev1.Pod
	claims map[string]*corev1.PersistentVolumeClaim
	// cronJobClaim is the claim that a CronJob's template names, if any. cachedCronJobClaim lags behind it.
	cronJobClaim, cachedCronJobClaim string

	cachedClaims []corev1.PersistentVolumeClaim
	cachedPods   []corev1.Pod
	// setEvents have not reached the controller yet.
	setEvents []setEvent

	truths            map[types.UID]*truth
	writes, deletions int
}

type setEvent struct {
	set  *appsv1.StatefulSet
	gone bool
}

// truth is kept from what happened, and never from the controller's annotations.
type truth struct {
	// set is the set that the claim last belonged to, or "" if it has none or was let go.
	set    string
	window time.Duration
	// freeSince is when the set and its pods were gone, or zero.
	freeSince time.Time
	// promised is a later deadline that a user wrote.
	promised time.Time
	// excused means that the controller may keep the claim for good.
	excused bool
}

func (w *world) next() string {
	w.serial++
	return strconv.Itoa(w.serial)
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(w.next()), ResourceVersion: w.next()}
}

func (w *world) editClaim(name string, edit func(*corev1.PersistentVolumeClaim)) {
	claim := w.claims[name].DeepCopy()
	edit(claim)
	claim.ResourceVersion = w.next()
	w.claims[name] = claim
}

func values[T any](objects map[string]*T) []T {
	var all []T
	for _, name := range slices.Sorted(maps.Keys(objects)) {
		all = append(all, *objects[name])
	}
	return all
}

func mounts(spec corev1.PodSpec, claim string) bool {
	return slices.ContainsFunc(spec.Volumes, func(volume corev1.Volume) bool { return volume.PersistentVolumeClaim.ClaimName == claim })
}

func (w *world) mounted(claim string) bool {
	return slices.ContainsFunc(values(w.pods), func(pod corev1.Pod) bool { return mounts(pod.Spec, claim) })
}

func (w *world) cached(context.Context, string) ([]corev1.PersistentVolumeClaim, []corev1.Pod, error) {
	return w.cachedClaims, w.cachedPods, nil
}

func (*world) namespaceAnnotations(context.Context, string) (map[string]string, error) {
	return nil, nil
}

func (w *world) liveSets(context.Context, string) ([]appsv1.StatefulSet, error) {
	return values(w.sets), nil
}

func cronJobNaming(claim string) []retention.Workload {
	return []retention.Workload{{Kind: "CronJob", Name: "report", Claims: []string{claim}}}
}

func (w *world) cachedWorkloads(context.Context, string) ([]retention.Workload, error) {
	return cronJobNaming(w.cachedCronJobClaim), nil
}

func (w *world) liveWorkloads(context.Context, string) ([]retention.Workload, error) {
	return cronJobNaming(w.cronJobClaim), nil
}

func (w *world) namedByATemplate(claim string) bool {
	return claim == w.cronJobClaim || slices.ContainsFunc(values(w.sets), func(set appsv1.StatefulSet) bool { return mounts(set.Spec.Template.Spec, claim) })
}

func (w *world) livePods(_ context.Context, _ string, visit func(*corev1.Pod)) error {
	for _, pod := range values(w.pods) {
		visit(&pod)
	}
	return nil
}

func (w *world) setExists(_ context.Context, _, name string) (bool, error) {
	return w.sets[name] != nil, nil
}

func (w *world) precondition(claim *corev1.PersistentVolumeClaim) error {
	if live := w.claims[claim.Name]; live == nil || live.ResourceVersion != claim.ResourceVersion {
		return apierrors.NewConflict(corev1.Resource("persistentvolumeclaims"), claim.Name, nil)
	}
	w.writes++
	return nil
}

func (w *world) annotate(_ context.Context, claim *corev1.PersistentVolumeClaim, edits map[string]*string) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if err := w.precondition(claim); err != nil {
		return err
	}
	w.editClaim(claim.Name, func(claim *corev1.PersistentVolumeClaim) {
		for key, value := range edits {
			kube.Unannotate(claim, key)
			if value != nil {
				kube.Annotate(claim, key, *value)
			}
		}
	})
	return nil
}

// remove is where the model's safety is checked.
func (w *world) remove(_ context.Context, claim *corev1.PersistentVolumeClaim, _ string) error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if err := w.precondition(claim); err != nil {
		return err
	}
	truth, now := w.truths[claim.UID], w.clock.Now()
	story := fmt.Sprintf("%s, %+v, at %s, after %q", claim.Name, *truth, now, w.history)
	assert.NotEmpty(w.t, truth.set, "deleted without belonging to a set: %s", story)
	assert.False(w.t, w.mounted(claim.Name) || truth.freeSince.IsZero(), "deleted in use: %s", story)
	assert.False(w.t, w.namedByATemplate(claim.Name), "deleted though a template names it: %s", story)
	assert.False(w.t, now.Before(truth.freeSince.Add(truth.window)) || now.Before(truth.promised), "deleted early: %s", story)
	assert.NotContains(w.t, claim.Annotations, keys.Keep, "deleted though kept: %s", story)
	assert.NotContains(w.t, claim.Annotations, keys.ReconcilePaused, "deleted while paused: %s", story)
	delete(w.claims, claim.Name)
	w.deletions++
	return nil
}
