package retention

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// Strip drops what no controller reads, to keep the shared cache small. A stripped object must never be written back.
func Strip(object client.Object) {
	object.SetManagedFields(nil)
	switch whole := object.(type) {
	case *corev1.Pod:
		whole.Labels, whole.Annotations = nil, nil
		whole.Spec, whole.Status = onlyClaims(whole.Spec), corev1.PodStatus{}
	case *corev1.PersistentVolumeClaim:
		whole.Annotations = ownAnnotations(whole.Annotations)
		whole.Status = corev1.PersistentVolumeClaimStatus{Phase: whole.Status.Phase, Capacity: whole.Status.Capacity}
		if len(whole.Status.Capacity) > 0 {
			whole.Spec.Resources = corev1.VolumeResourceRequirements{}
		}
	case *appsv1.StatefulSet:
		whole.Annotations = ownAnnotations(whole.Annotations)
		whole.Spec.Template, whole.Status = strippedTemplate(whole.Spec.Template), appsv1.StatefulSetStatus{}
		for i, template := range whole.Spec.VolumeClaimTemplates {
			whole.Spec.VolumeClaimTemplates[i] = corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: template.Name}}
		}
	default:
		stripWorkload(object)
	}
}

// onlyClaims returns a spec that has nothing but the volumes that are claims.
func onlyClaims(spec corev1.PodSpec) corev1.PodSpec {
	var volumes []corev1.Volume
	for _, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			volumes = append(volumes, volume)
		}
	}
	return corev1.PodSpec{Volumes: volumes}
}

func ownAnnotations(all map[string]string) map[string]string {
	var own map[string]string
	for key, value := range all {
		if strings.HasPrefix(key, keys.Prefix) || key == keys.CleanerSet || key == keys.CleanerDeadline || key == keys.CleanerController {
			if own == nil {
				own = map[string]string{}
			}
			own[key] = value
		}
	}
	return own
}
