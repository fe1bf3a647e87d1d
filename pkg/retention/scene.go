package retention

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
)

// Scene is what surrounds the claims of one namespace.
type Scene struct {
	namespace map[string]string
	sets      map[string]*appsv1.StatefulSet
	departed  map[string]*appsv1.StatefulSet
	// byClaimPrefix finds sets by <template>-<set>, which two of them can share.
	byClaimPrefix map[string][]*appsv1.StatefulSet
	pods          Pods
	// neededBy finds, by claim, a workload whose pod template names it.
	neededBy map[string]Workload
}

// NewScene takes a Namespace's annotations and what is in it. Departed has the last that was
// seen of deleted sets, one to a name: a set can be edited and gone before anyone acts on the edit.
func NewScene(namespace map[string]string, sets, departed []*appsv1.StatefulSet, pods []corev1.Pod) *Scene {
	s := &Scene{
		namespace: namespace, sets: map[string]*appsv1.StatefulSet{}, departed: map[string]*appsv1.StatefulSet{},
		byClaimPrefix: map[string][]*appsv1.StatefulSet{},
		neededBy:      map[string]Workload{},
	}
	for _, set := range sets {
		s.sets[set.Name] = set
		s.AddWorkloads(WorkloadOf(set))
		for _, template := range set.Spec.VolumeClaimTemplates {
			prefix := template.Name + "-" + set.Name
			if !slices.Contains(s.byClaimPrefix[prefix], set) {
				s.byClaimPrefix[prefix] = append(s.byClaimPrefix[prefix], set)
			}
		}
	}
	for _, set := range departed {
		s.departed[set.Name] = set
	}
	for i := range pods {
		s.pods.Add(&pods[i])
	}
	return s
}

// SetPods replaces the pods that NewScene got.
func (s *Scene) SetPods(pods Pods) { s.pods = pods }

// Pods is the little that a Scene needs of a namespace's pods, so that they need not all be in memory at once.
type Pods struct {
	// mountedBy finds a pod by claim. podOf and orphanOf find one by set.
	mountedBy, podOf, orphanOf map[string]string
}

// Add takes one more pod.
func (p *Pods) Add(pod *corev1.Pod) {
	if p.mountedBy == nil {
		p.mountedBy, p.podOf, p.orphanOf = map[string]string{}, map[string]string{}, map[string]string{}
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	ofSet := owner != nil && owner.Kind == "StatefulSet"
	if ofSet {
		p.podOf[owner.Name] = pod.Name
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		claim := volume.PersistentVolumeClaim.ClaimName
		p.mountedBy[claim] = pod.Name
		set := withoutOrdinal(pod.Name)
		if !ofSet && set != "" && strings.HasSuffix(claim, "-"+pod.Name) {
			p.orphanOf[set] = pod.Name
		}
	}
}

// withoutOrdinal returns a name without its ordinal, or "" if it has none.
func withoutOrdinal(name string) string {
	dash := strings.LastIndexByte(name, '-')
	ordinal, err := strconv.Atoi(name[dash+1:])
	if dash < 0 || err != nil || strconv.Itoa(ordinal) != name[dash+1:] {
		return ""
	}
	return name[:dash]
}

func namedAfter(claim, set string) bool { return strings.HasSuffix(withoutOrdinal(claim), "-"+set) }

// hasMade reports whether a claim has the name and the labels that a set gives its claims.
func hasMade(set *appsv1.StatefulSet, claim *corev1.PersistentVolumeClaim) bool {
	named := slices.ContainsFunc(set.Spec.VolumeClaimTemplates, func(template corev1.PersistentVolumeClaim) bool {
		return template.Name+"-"+set.Name == withoutOrdinal(claim.Name)
	})
	return named && set.Spec.Selector != nil && labels.ValidatedSetSelector(set.Spec.Selector.MatchLabels).Matches(labels.Set(claim.Labels))
}

// setThatMade returns the one live set that made a claim, or nil.
func (s *Scene) setThatMade(claim *corev1.PersistentVolumeClaim) *appsv1.StatefulSet {
	var maker *appsv1.StatefulSet
	for _, set := range s.byClaimPrefix[withoutOrdinal(claim.Name)] {
		if !hasMade(set, claim) {
			continue
		}
		if maker != nil {
			return nil
		}
		maker = set
	}
	return maker
}

// whyNotTracked says why a set's claims are not tracked, or is "".
func (p Policy) whyNotTracked(set *appsv1.StatefulSet) string {
	unmanaged, _ := overrides.Unmanaged(set.Annotations)
	switch {
	case !p.Selector.Matches(labels.Set(set.Labels)):
		return fmt.Sprintf("StatefulSet %s does not match the selector %s", set.Name, p.Selector)
	case unmanaged:
		return fmt.Sprintf("StatefulSet %s is unmanaged", set.Name)
	case set.DeletionTimestamp != nil && slices.Contains(set.Finalizers, metav1.FinalizerOrphanDependents):
		return fmt.Sprintf("StatefulSet %s was deleted with --cascade=orphan", set.Name)
	case deletesOwnClaims(set):
		return fmt.Sprintf("Kubernetes deletes the PVCs of StatefulSet %s", set.Name)
	}
	return ""
}

func deletesOwnClaims(set *appsv1.StatefulSet) bool {
	policy := set.Spec.PersistentVolumeClaimRetentionPolicy
	return policy != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// ownWindow returns a set's own window, or what is wrong with its annotations.
func ownWindow(set *appsv1.StatefulSet) (window, problem string) {
	if _, err := overrides.Unmanaged(set.Annotations); err != nil {
		return "", fmt.Sprintf("on StatefulSet %s, %v", set.Name, err)
	}
	text, own := set.Annotations[keys.DeleteAfter]
	if !own {
		return "", ""
	}
	duration, err := ParseDuration(text)
	if err != nil {
		return "", fmt.Sprintf("on StatefulSet %s, %s: %v", set.Name, keys.DeleteAfter, err)
	}
	return duration.String(), ""
}

// Review returns what the owner of a selected set should know while it can still be changed.
func (p Policy) Review(set *appsv1.StatefulSet) Notice {
	if unmanaged, _ := overrides.Unmanaged(set.Annotations); unmanaged || !p.Selector.Matches(labels.Set(set.Labels)) {
		return Notice{}
	}
	if deletesOwnClaims(set) {
		return warning("NoWindow", "gets no window: Kubernetes deletes its PVCs with it. Set persistentVolumeClaimRetentionPolicy.whenDeleted to Retain")
	}
	if _, problem := ownWindow(set); problem != "" {
		return warning(reasonInvalid, "will leave its PVCs undeleted unless this is corrected: %s", problem)
	}
	return Notice{}
}
