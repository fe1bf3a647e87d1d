package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	trashops "github.com/holdfast-dev/holdfast/internal/trash"
	"github.com/holdfast-dev/holdfast/internal/volumes"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

func (r Request) covers(claim string) bool {
	return len(r.Claims) == 0 || slices.Contains(r.Claims, claim)
}

// SaveVolumes keeps the volumes that a request may need from being destroyed within some time, while it waits and asks.
// It needs no consent, as it only makes data stay longer.
func (r *Recoverer) SaveVolumes(ctx context.Context, request Request, within time.Duration) error {
	return errors.Join(r.rescueVolumes(ctx, request), r.ExtendWindows(ctx, request, within))
}

// rescueVolumes sends the volumes of claims that are being deleted to the trash, where they would be destroyed.
func (r *Recoverer) rescueVolumes(ctx context.Context, request Request) error {
	namespace, err := kube.Find[corev1.Namespace](ctx, r.Client, "", request.Namespace)
	if namespace == nil {
		return err
	}
	var claims corev1.PersistentVolumeClaimList
	if err := r.Client.List(ctx, &claims, client.InNamespace(namespace.Name)); err != nil {
		return fmt.Errorf("listing the PVCs of namespace %s: %w", namespace.Name, err)
	}
	return errors.Join(r.Ledger.Each(len(claims.Items), func(i int) error {
		claim := &claims.Items[i]
		going := namespace.DeletionTimestamp != nil || claim.DeletionTimestamp != nil && request.covers(claim.Name)
		if !going || claim.Spec.VolumeName == "" || trash.IsScratch(claim) || swap.IsTemporary(claim.Name) {
			return nil
		}
		volume, err := kube.Find[corev1.PersistentVolume](ctx, r.Client, "", claim.Spec.VolumeName)
		if volume == nil || volumes.Retained(volume) {
			return err
		}
		_, err = trashops.Pin(ctx, r.Client, claim, trash.PinRescued, r.KeepReplaced, nil)
		if err == nil {
			r.Say("PersistentVolume %s, of PVC %s, would have been destroyed with its PVC. It goes to the trash instead.", volume.Name, claim.Name)
		}
		if errors.Is(err, trash.ErrNotBound) {
			return nil
		}
		return client.IgnoreNotFound(err)
	})...)
}

// ExtendWindows is the part of SaveVolumes for the volumes that are in the trash already.
func (r *Recoverer) ExtendWindows(ctx context.Context, request Request, within time.Duration) error {
	commands := r.trash()
	ending, err := commands.ListEnding(ctx, request.Namespace, within)
	if err != nil {
		return err
	}
	ending = slices.DeleteFunc(ending, func(judged trashops.Judged) bool { return !request.covers(trashops.ClaimOf(judged.Volume).Name) })
	// One that could not be saved has gone or was taken, and the plan goes by what is left.
	for _, judged := range commands.Extend(ctx, ending, within) {
		if judged.Err == nil {
			r.Say("PersistentVolume %s, of PVC %s, was about to leave the trash. It stays until %s.",
				judged.Volume.Name, trashops.ClaimOf(judged.Volume).Name, judged.Verdict.Marks.Deadline.Format(time.RFC3339))
		}
	}
	return nil
}

const trashWorkers = 8

func (r *Recoverer) trash() trashops.Commands {
	return trashops.Commands{Client: r.Client, Clock: clock.RealClock{}, Workers: trashWorkers}
}
