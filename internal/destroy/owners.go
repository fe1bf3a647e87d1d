package destroy

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Owners sets the ownerReferences of a live object that has not changed. The garbage collector deletes an object
// whose owners are all gone. judged gets the new state.
func Owners(ctx context.Context, c client.Writer, judged *metav1.PartialObjectMetadata, references []metav1.OwnerReference, reason string) error {
	edited := judged.DeepCopy()
	edited.OwnerReferences = references
	if err := patch(ctx, c, "setting the owners of "+judged.Kind, judged, edited, reason); err != nil {
		return err
	}
	judged.ObjectMeta = edited.ObjectMeta
	return nil
}
