package swap

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

// owners returns those that the claim had, as this run or an earlier one saw them.
func (s *Swap) owners() []metav1.OwnerReference {
	if len(s.Claim.OwnerReferences) == 0 {
		return s.notedOwners
	}
	return s.Claim.OwnerReferences
}

// keepLivingOwners gives a claim that is made again the owners that it had, so that its operator still knows it.
// It leaves out one that has gone or cannot be read: the garbage collector deletes a claim whose owners are gone.
func (w Swapper) keepLivingOwners(ctx context.Context, s *Swap) error {
	var living []metav1.OwnerReference
	for _, ref := range s.owners() {
		owner := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}}
		err := w.Client.Get(ctx, client.ObjectKey{Namespace: w.Namespace, Name: ref.Name}, owner)
		switch {
		case err == nil && owner.UID == ref.UID && owner.DeletionTimestamp == nil:
			living = append(living, ref)
		case apierrors.IsForbidden(err):
			w.Say("PVC %s comes back without its owner, as this account may not get %s %s. Its operator may not use it until you add the owner reference.", s.Claim.Name, ref.Kind, ref.Name)
		case err != nil && !kube.NotServed(err):
			return fmt.Errorf("reading %s %s, which owned PVC %s: %w", ref.Kind, ref.Name, kube.Name(s.Claim), err)
		}
	}
	s.Claim.OwnerReferences = living
	return nil
}
