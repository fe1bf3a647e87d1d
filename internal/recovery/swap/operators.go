package swap

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
)

// Application is a custom resource that controls claims, such as a database's Cluster. It has no UID, as a restore changes that.
type Application struct {
	schema.GroupKind
	Name string
}

func (a Application) String() string { return a.Kind + " " + a.Name }

// ApplicationOf returns the custom resource that controls a claim, and the claim's reference to it, which is nil if there is none.
// A DataVolume does not count: it has one claim, and CDI adopts that by itself.
func ApplicationOf(claim *corev1.PersistentVolumeClaim) (Application, *metav1.OwnerReference) {
	if claim == nil {
		return Application{}, nil
	}
	return applicationAmong(claim.OwnerReferences)
}

func applicationAmong(owners []metav1.OwnerReference) (Application, *metav1.OwnerReference) {
	ref := metav1.GetControllerOf(&metav1.ObjectMeta{OwnerReferences: owners})
	if ref == nil {
		return Application{}, nil
	}
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
	// A custom resource's group always has a dot, and that of a pod or a StatefulSet has none.
	if !strings.Contains(kind.Group, ".") || kind.Group == datavolumes.Group {
		return Application{}, nil
	}
	return Application{kind, ref.Name}, ref
}

// goingSibling returns a claim of the same application that another swap has yet to see go, or nil.
// An operator starts an instance as soon as it has that instance's claims. With the others missing it would promote a
// replica, or let one follow a primary that is still running on the bytes that are being replaced.
func (f facts) goingSibling() *corev1.PersistentVolumeClaim {
	application, ref := applicationAmong(f.owners())
	at := slices.IndexFunc(f.swapped, func(other *corev1.PersistentVolumeClaim) bool {
		ofOther, _ := ApplicationOf(other)
		return ref != nil && ofOther == application && other.DeletionTimestamp != nil
	})
	if at < 0 {
		return nil
	}
	return f.swapped[at]
}

// awaitsPrimary reports whether the claim is a replica's, and one of its primary's has yet to be made.
// Claims that are made side by side still appear one by one, and an operator may look in between.
func (f facts) awaitsPrimary() bool {
	application, ref := applicationAmong(f.owners())
	return ref != nil && !isOfAPrimary(f.Claim) && slices.ContainsFunc(f.missing, func(other *Swap) bool {
		ofOther, _ := applicationAmong(other.owners())
		return ofOther == application && isOfAPrimary(other.Claim)
	})
}

// isOfAPrimary goes by a label such as cnpg.io/instanceRole=primary. A wrong guess changes only the order.
func isOfAPrimary(claim *corev1.PersistentVolumeClaim) bool {
	for key, value := range claim.Labels {
		if strings.HasSuffix(strings.ToLower(key), "role") && (value == "primary" || value == "master") {
			return true
		}
	}
	return false
}
