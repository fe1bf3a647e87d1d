package check

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
)

// adviseOnInstants names the pods whose claims a backup takes one after the other, while they write.
func (c *Checker) adviseOnInstants(ctx context.Context, report *Report, namespace string, claims []*corev1.PersistentVolumeClaim) error {
	if len(claims) < 2 {
		return nil
	}
	pods, err := kube.ListAll(ctx, c.library.Client, func(list *corev1.PodList) []corev1.Pod { return list.Items }, client.InNamespace(namespace))
	if apierrors.IsForbidden(err) {
		report.note("This account may not list pods, so it is unknown whether each pod's PVCs are backed up at one instant.")
		return nil
	}
	if err != nil {
		return fmt.Errorf("listing the pods of namespace %s: %w", namespace, err)
	}
	facts := instantFacts{pods: pods, claims: claims}
	// The next backup probably has the label key and the hooks of the last one.
	if at := slices.IndexFunc(c.library.Backups, func(backup *velerov1.Backup) bool { return filters.BackupIncludes(backup, namespace) }); at >= 0 {
		facts.backup = c.library.Backups[at].Spec
	}
	for _, message := range judgeInstants(facts) {
		report.advise("SeparateInstants", namespace, "%s", message)
	}
	return nil
}

// instantFacts is all that judgeInstants knows, of one namespace.
type instantFacts struct {
	pods   []corev1.Pod
	claims []*corev1.PersistentVolumeClaim
	// backup is the zero value for a namespace that has none.
	backup velerov1.BackupSpec
}

// judgeInstants returns a message for each pod that writes to several claims, and has neither a group nor a hook.
func judgeInstants(f instantFacts) []string {
	key := cmp.Or(f.backup.VolumeGroupSnapshotLabelKey, velerov1.DefaultVGSLabelKey)
	groupOf := map[string]string{}
	for _, claim := range f.claims {
		if claim.Status.Phase == corev1.ClaimBound && !filters.LabelledOut(claim) {
			groupOf[claim.Name] = claim.Labels[key]
		}
	}
	var messages []string
	for _, pod := range f.pods {
		written := slices.DeleteFunc(writableClaims(&pod), func(name string) bool {
			_, backedUp := groupOf[name]
			return !backedUp
		})
		if len(written) < 2 {
			continue
		}
		group := groupOf[written[0]]
		inOneGroup := group != "" && !slices.ContainsFunc(written, func(name string) bool { return groupOf[name] != group })
		if !inOneGroup && !f.isHooked(&pod) {
			messages = append(messages, fmt.Sprintf("pod %s has neither a volume group nor a pre-backup hook, so its PVCs %s are backed up at different instants. "+
				"If they must match, give them the same value of the label %s, or add hooks", kube.Name(&pod), strings.Join(written, ", "), key))
		}
	}
	if len(messages) > mostNamed+1 {
		messages = append(messages[:mostNamed], fmt.Sprintf("%d more pods in namespace %s have several PVCs, and neither a volume group nor a pre-backup hook", len(messages)-mostNamed, f.pods[0].Namespace))
	}
	return messages
}

// writableClaims returns the sorted names of the claims that a pod may still write to.
func writableClaims(pod *corev1.Pod) []string {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return nil
	}
	var names []string
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil && !source.ReadOnly {
			names = append(names, source.ClaimName)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// isHooked also counts the hooks of a pod that owns this one, as KubeVirt's launcher owns the pod of its hotplugged disks.
func (f instantFacts) isHooked(pod *corev1.Pod) bool {
	if filters.RunsPreHook(f.backup, pod) {
		return true
	}
	return slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return owner.Kind == "Pod" && slices.ContainsFunc(f.pods, func(other corev1.Pod) bool {
			return other.UID == owner.UID && filters.RunsPreHook(f.backup, &other)
		})
	})
}
