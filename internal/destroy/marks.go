package destroy

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Marks takes labels and annotations off an object that has not changed. Some of them guard it, or its data.
func Marks(ctx context.Context, c client.Writer, judged *metav1.PartialObjectMetadata, marks []string, reason string) error {
	edited := judged.DeepCopy()
	for _, key := range marks {
		delete(edited.Labels, key)
		delete(edited.Annotations, key)
	}
	return patch(ctx, c, fmt.Sprintf("taking %v off %s", marks, judged.Kind), judged, edited, reason)
}

// Bookkeeping deletes a Lease or a ConfigMap of Holdfast's own that has not changed.
func Bookkeeping(ctx context.Context, c client.Writer, judged *metav1.PartialObjectMetadata, reason string) error {
	return deleteObject(ctx, c, judged.Kind, judged, unchanged(judged), reason)
}
