package backup

import (
	"context"
	"slices"
	"sync"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
)

// hookAnnotations are the ways in which a pod declares a backup hook.
var hookAnnotations = []string{"hook.backup.velero.io/command", "pre.hook.backup.velero.io/command", "post.hook.backup.velero.io/command"}

// Planned hears of each pod, claim and volume that Velero's own filters chose, well before its turn.
// A claim that no hook brackets is cut ahead, beside the others.
func (s *Session) Planned(ctx context.Context, item *unstructured.Unstructured) {
	s.heardPlan.Store(true)
	s.planned.Store(item.GetUID(), true)
	if item.GroupVersionKind().GroupKind() != kube.ClaimKind || s.EnableCSI {
		return
	}
	claim, err := kube.Typed[corev1.PersistentVolumeClaim](item)
	if err != nil || claim.Status.Phase != corev1.ClaimBound {
		return
	}
	s.plannedClaims.Store(kube.Name(claim), claim)
	switch {
	case s.betweenHooks(ctx, claim):
		if s.ahead.expectHooks(claim) {
			// Whatever is read once for a namespace is read now, and not while a pod waits.
			s.planFor(ctx, claim, false)
			s.slotsIn(ctx, claim.Namespace)
		}
	// An order or a volume group may be how one pod's hooks bracket another's claims.
	case len(s.backup.Spec.OrderedResources) == 0 && claim.Labels[s.groupLabel()] == "":
		s.ahead.add(func() { s.cutAhead(ctx, claim) })
	}
}

// aheadQueue keeps other claims' cuts from competing with those of a pod that is frozen, or about to be.
type aheadQueue struct {
	mutex sync.Mutex
	// hooked has the claims whose turn, between hooks, is still to end. namespaces has those that have had any.
	hooked     map[types.UID]bool
	namespaces map[string]bool
	waiting    []func()
}

// expectHooks reports whether the claim is the first such in its namespace.
func (q *aheadQueue) expectHooks(claim *corev1.PersistentVolumeClaim) (isFirst bool) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if q.hooked == nil {
		q.hooked, q.namespaces = map[types.UID]bool{}, map[string]bool{}
	}
	isFirst = !q.namespaces[claim.Namespace]
	q.hooked[claim.UID], q.namespaces[claim.Namespace] = true, true
	return isFirst
}

func (q *aheadQueue) endTurn(claim *corev1.PersistentVolumeClaim) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	delete(q.hooked, claim.UID)
}

func (q *aheadQueue) add(cut func()) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.hooked) == 0 {
		go cut()
	} else {
		q.waiting = append(q.waiting, cut)
	}
}

// startWaiting is called in the turn of a claim that has no hooks. With Velero's one worker, no pod is frozen then.
func (q *aheadQueue) startWaiting() {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for _, cut := range q.waiting {
		go cut()
	}
	q.waiting = nil
}

// betweenHooks reports whether a pod may be frozen during a claim's turn. In doubt, it is.
func (s *Session) betweenHooks(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	gatherer, err := s.gatherer(ctx, claim.Namespace)
	return err != nil || slices.ContainsFunc(gatherer.LinkedPods(claim), s.mayBeBracketed)
}

func (s *Session) isPlanned(uid types.UID) bool {
	_, planned := s.planned.Load(uid)
	return planned
}

// cutWithSiblings is called between a pod's hooks. It starts on the pod's other claims, so that the pod is frozen once for all.
func (s *Session) cutWithSiblings(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	hooked, _ := s.hookedPods(ctx, claim)
	for _, pod := range hooked {
		for _, volume := range pod.Spec.Volumes {
			if volume.PersistentVolumeClaim == nil || !s.isPlanned(pod.UID) {
				continue
			}
			sibling, planned := s.plannedClaims.LoadAndDelete(claim.Namespace + "/" + volume.PersistentVolumeClaim.ClaimName)
			if planned && sibling.UID != claim.UID {
				go s.cutAhead(ctx, sibling)
			}
		}
	}
}

// cutAhead leaves every other outcome to the claim's own turn, when all is known of its pods.
func (s *Session) cutAhead(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	p := s.planFor(ctx, claim, false)
	if p.action == takeSnapshot {
		s.carryOut(ctx, claim, func() plan { return p })
	}
}

func (s *Session) hookedPods(ctx context.Context, claim *corev1.PersistentVolumeClaim) ([]corev1.Pod, error) {
	gatherer, err := s.gatherer(ctx, claim.Namespace)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(gatherer.Pods(claim), func(pod corev1.Pod) bool { return !s.hasHooks(pod) }), nil
}

// mayBeBracketed also counts a pod that another pod owns, as KubeVirt's hotplug pods are: the owner's hooks freeze its disks.
func (s *Session) mayBeBracketed(pod corev1.Pod) bool {
	return s.hasHooks(pod) || slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == "Pod" })
}

// hasHooks says yes in doubt, which only makes the cut wait for its turn.
func (s *Session) hasHooks(pod corev1.Pod) bool {
	annotated := slices.ContainsFunc(hookAnnotations, func(key string) bool { return pod.Annotations[key] != "" })
	return annotated || slices.ContainsFunc(s.backup.Spec.Hooks.Resources, func(hook velerov1.BackupResourceHookSpec) bool {
		if !filters.HookIncludes(hook, pod.Namespace) {
			return false
		}
		selector, err := metav1.LabelSelectorAsSelector(hook.LabelSelector)
		return hook.LabelSelector == nil || err != nil || selector.Matches(labels.Set(pod.Labels))
	})
}
