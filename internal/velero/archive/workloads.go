package archive

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workloads says which claims of one namespace belong together.
type Workloads struct {
	// Mounts has the claims of each pod that has several.
	Mounts [][]string
	// StatefulSets has their names.
	StatefulSets []string
	// Labelled has the claims of each value of Velero's group label.
	Labelled map[string][]string
	// Users is by the names of claims.
	Users map[string]User
	// Pods are those that mount a claim, or that nothing would make again.
	Pods []Pod
}

// Pod is what matters of a pod to a recovery.
type Pod struct {
	Name   string
	Claims []string
	// RestoreHook says that Velero runs a command in it on restoring it, which often loads a dump.
	RestoreHook bool
	// Bare says that it has no controller.
	Bare bool
}

// AddPod notes the claims that a pod mounts.
func (w *Workloads) AddPod(pod *corev1.Pod) {
	w.addUsers(pod)
	var claims []string
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			claims = append(claims, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	if len(claims) > 1 {
		w.Mounts = append(w.Mounts, claims)
	}
	noted := Pod{Name: pod.Name, Claims: claims, Bare: metav1.GetControllerOf(pod) == nil}
	for key := range pod.Annotations {
		noted.RestoreHook = noted.RestoreHook || strings.Contains(key, ".hook.restore.velero.io/")
	}
	if len(claims) > 0 || noted.Bare {
		w.Pods = append(w.Pods, noted)
	}
}

// AddClaim notes the group that a label puts a claim in. An empty key stands for Velero's default.
func (w *Workloads) AddClaim(claim *corev1.PersistentVolumeClaim, key string) {
	value := claim.Labels[cmp.Or(key, velerov1.DefaultVGSLabelKey)]
	if value == "" {
		return
	}
	if w.Labelled == nil {
		w.Labelled = map[string][]string{}
	}
	w.Labelled[value] = append(w.Labelled[value], claim.Name)
}

var ordinal = regexp.MustCompile(`-\d+$`)

// Groups returns those of some claims that one pod mounts, that share the group label, or that are named after one StatefulSet. Groups may overlap.
func (w Workloads) Groups(claims []string) [][]string {
	var groups [][]string
	for _, together := range slices.AppendSeq(slices.Clone(w.Mounts), maps.Values(w.Labelled)) {
		groups = append(groups, slices.DeleteFunc(slices.Clone(together), func(name string) bool { return !slices.Contains(claims, name) }))
	}
	ofSet := map[string][]string{}
	for _, claim := range claims {
		// The claim data-main-db-0 is of the set main-db rather than of db.
		var longest string
		for _, set := range w.StatefulSets {
			if stem := ordinal.ReplaceAllString(claim, ""); stem != claim && strings.HasSuffix(stem, "-"+set) && len(set) > len(longest) {
				longest = set
			}
		}
		ofSet[longest] = append(ofSet[longest], claim)
	}
	for _, set := range w.StatefulSets {
		groups = append(groups, ofSet[set])
	}
	return slices.DeleteFunc(groups, func(group []string) bool { return len(group) < 2 })
}
