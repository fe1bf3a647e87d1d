package holds

import (
	"context"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	trashops "github.com/holdfast-dev/holdfast/internal/trash"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

func cachedEverHeld(ctx context.Context, cache client.Reader) ([]corev1.PersistentVolume, error) {
	var volumes corev1.PersistentVolumeList
	err := cache.List(ctx, &volumes, client.UnsafeDisableDeepCopy)
	return slices.DeleteFunc(volumes.Items, func(volume corev1.PersistentVolume) bool { return !trashops.WasEverHeld(&volume) }), err
}

// releaseVolumes takes a deleted backup's holds off volumes. The rest is the trash's, which sees each volume change.
func (r *Reconciler) releaseVolumes(ctx context.Context, backup *velerov1.Backup) error {
	listed, err := r.heldVolumes(ctx)
	if apierrors.IsForbidden(err) {
		// The trash is off, and has named the right that it lacks.
		return nil
	}
	own := func(hold holds.Hold) bool { return holds.BackupOwnsHold(backup, hold, holds.NoVeleroNamespace) }
	if !slices.ContainsFunc(listed, func(volume corev1.PersistentVolume) bool { return slices.ContainsFunc(trashops.HoldsOn(&volume), own) }) {
		return err
	}
	// The snapshots go first. The trash keeps a volume that still has one, and is not told when that goes.
	overview, err := r.ledger.Overview(ctx)
	if err != nil {
		return err
	}
	if _, err := r.ledger.Settle(ctx, holds.SettleOptions{Only: holds.Among(overview.Unsettled), Report: holds.LogSteps(r.log)}); err != nil {
		return err
	}
	return trashops.ReleaseHolds(ctx, r.live, workers, listed, own)
}
