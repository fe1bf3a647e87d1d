package swap

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

// Reading one volume by name costs about as much as listing this many. A few are always read by name.
const listedPerRead, alwaysByName = 10, 8

// gather reads the facts of all swaps.
func (w Swapper) gather(ctx context.Context, swaps []*Swap) ([]facts, error) {
	var claims corev1.PersistentVolumeClaimList
	if err := w.Client.List(ctx, &claims, client.InNamespace(w.Namespace)); err != nil {
		return nil, fmt.Errorf("listing the PVCs of namespace %s: %w", w.Namespace, err)
	}
	var pods corev1.PodList
	if err := w.Client.List(ctx, &pods, client.InNamespace(w.Namespace)); err != nil {
		return nil, fmt.Errorf("listing the pods of namespace %s: %w", w.Namespace, err)
	}
	var swapped []*corev1.PersistentVolumeClaim
	var missing []*Swap
	for _, s := range swaps {
		if at := slices.IndexFunc(claims.Items, func(claim corev1.PersistentVolumeClaim) bool { return claim.Name == s.Claim.Name }); at >= 0 {
			swapped = append(swapped, &claims.Items[at])
		} else {
			missing = append(missing, s)
		}
	}
	all := make([]facts, len(swaps))
	errs := w.Ledger.Each(len(swaps), func(i int) error {
		known := &all[i]
		known.Swap, known.pods, known.swapped, known.missing = swaps[i], pods.Items, swapped, missing
		for j := range claims.Items {
			switch claim := &claims.Items[j]; {
			case claim.Name == known.Claim.Name:
				known.live = claim
			case claim.UID == known.temporary:
				known.holder = claim
			}
		}
		return w.findHolderElsewhere(ctx, known)
	})
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return all, w.readVolumes(ctx, all)
}

// findHolderElsewhere reads a temporary claim that is in another namespace.
func (w Swapper) findHolderElsewhere(ctx context.Context, known *facts) error {
	ref := known.Volume.Spec.ClaimRef
	if ref == nil || known.temporary == "" || ref.UID != known.temporary || ref.Namespace == w.Namespace {
		return nil
	}
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, w.Client, ref.Namespace, ref.Name)
	if claim != nil && claim.UID == known.temporary {
		known.holder = claim
	}
	return err
}

func (w Swapper) readVolumes(ctx context.Context, all []facts) error {
	listed := w.listIfCheaper(ctx, len(all))
	find := func(name string) (*corev1.PersistentVolume, error) {
		if volume := listed[name]; volume != nil {
			return volume.DeepCopy(), nil
		}
		return kube.Find[corev1.PersistentVolume](ctx, w.Client, "", name)
	}
	return errors.Join(w.Ledger.Each(len(all), func(i int) (err error) {
		known := &all[i]
		known.wanted, err = find(known.Volume.Name)
		switch {
		case err != nil || known.live == nil || known.live.Spec.VolumeName == "":
		case known.live.Spec.VolumeName == known.Volume.Name:
			// Kubernetes may bind it between two reads, and it would then look like another volume, which is to be replaced.
			known.present = known.wanted
		default:
			known.present, err = find(known.live.Spec.VolumeName)
		}
		return err
	})...)
}

// listIfCheaper returns the cluster's volumes by name, or none if it has many more than are needed. Reading by name then reports any error.
func (w Swapper) listIfCheaper(ctx context.Context, needed int) map[string]*corev1.PersistentVolume {
	var page corev1.PersistentVolumeList
	if needed <= alwaysByName || w.Client.List(ctx, &page, client.Limit(1)) != nil || ptr.Deref(page.RemainingItemCount, 0) > int64(needed*listedPerRead) {
		return nil
	}
	var volumes corev1.PersistentVolumeList
	if w.Client.List(ctx, &volumes) != nil {
		return nil
	}
	byName := make(map[string]*corev1.PersistentVolume, len(volumes.Items))
	for i := range volumes.Items {
		byName[volumes.Items[i].Name] = &volumes.Items[i]
	}
	return byName
}
