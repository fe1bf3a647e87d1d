package owners

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// DropFromClaimTemplates takes the owners that are gone out of a StatefulSet's volumeClaimTemplates, and returns them.
//
// Each claim that the set makes gets its template's references, and with an old UID the garbage collector deletes it at once.
// The templates cannot be edited later, and the owner may not exist yet, so they cannot get its new UID either.
func DropFromClaimTemplates(set *unstructured.Unstructured, lives func(metav1.OwnerReference) bool) []metav1.OwnerReference {
	field, _, _ := unstructured.NestedFieldNoCopy(set.Object, "spec", "volumeClaimTemplates")
	templates, _ := field.([]any)
	var dropped []metav1.OwnerReference
	for _, entry := range templates {
		fields, _ := entry.(map[string]any)
		template := unstructured.Unstructured{Object: fields}
		references := template.GetOwnerReferences()
		// As for any child, it is all of its owners or none.
		if slices.ContainsFunc(references, func(ref metav1.OwnerReference) bool { return !lives(ref) }) {
			template.SetOwnerReferences(nil)
			dropped = append(dropped, references...)
		}
	}
	return dropped
}
