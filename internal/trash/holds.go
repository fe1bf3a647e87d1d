package trash

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// Hold keeps a volume until the hold is released, whatever becomes of its claim. It always writes, so that whoever is
// about to give the volume its policy back conflicts.
func Hold(ctx context.Context, c client.Client, name string, hold holds.Hold) error {
	// Several backups, the controller and Kubernetes may all be writing to the volume.
	tries := retry.DefaultRetry
	tries.Steps = 20
	return retry.RetryOnConflict(tries, func() error {
		volume, err := kube.Find[corev1.PersistentVolume](ctx, c, "", name)
		if err != nil {
			return err
		}
		if volume == nil {
			return ErrGone
		}
		facts, err := Gather(ctx, c, volume)
		if err != nil {
			return err
		}
		marks, err := trash.Held(facts, hold.ID, hold.Backup)
		if err != nil {
			return err
		}
		return mark(ctx, c, volume, marks, nil)
	})
}

// HoldsOn returns the holds on a volume.
func HoldsOn(volume *corev1.PersistentVolume) []holds.Hold {
	marks, _ := trash.Current(volume)
	var found []holds.Hold
	for id, backup := range marks.Holds {
		found = append(found, holds.Hold{ID: id, Backup: backup})
	}
	return found
}

// ListEverHeld returns the volumes that a backup holds, or has held, and that have not got their policy back.
func ListEverHeld(ctx context.Context, c client.Reader) (held []corev1.PersistentVolume, _ error) {
	_, err := kube.ListEach(ctx, c, func(list *corev1.PersistentVolumeList) []corev1.PersistentVolume { return list.Items }, func(volume *corev1.PersistentVolume) {
		if WasEverHeld(volume) {
			held = append(held, *volume)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("listing PersistentVolumes: %w", err)
	}
	return held, nil
}

// WasEverHeld reports whether ListEverHeld returns a volume.
func WasEverHeld(volume *corev1.PersistentVolume) bool {
	marks, _ := trash.Current(volume)
	return marks.HasDependents
}

// ReleaseHolds takes the holds that released picks off some volumes. It destroys nothing: SettleHeld and the controller do.
func ReleaseHolds(ctx context.Context, c client.Client, workers int, listed []corev1.PersistentVolume, released func(holds.Hold) bool) error {
	picks := func(id, backup string) bool { return released(holds.Hold{ID: id, Backup: backup}) }
	return errors.Join(kube.Each(workers, len(listed), func(i int) error {
		if !slices.ContainsFunc(HoldsOn(&listed[i]), released) {
			return nil
		}
		// The decision was about the hold and its backup, and no other change to the volume bears on it.
		return retry.RetryOnConflict(retry.DefaultRetry, func() error {
			volume, err := kube.Find[corev1.PersistentVolume](ctx, c, "", listed[i].Name)
			if volume == nil {
				return err
			}
			marks, changed := trash.WithoutHolds(volume, picks)
			if !changed {
				return nil
			}
			return client.IgnoreNotFound(destroy.SetVolumePolicy(ctx, c, volume, volume.Spec.PersistentVolumeReclaimPolicy, marks.Write, "a backup that held it has gone"))
		})
	})...)
}

// SettleHeld gives their policy back to those of some volumes that only holds had kept, and that nothing needs any more.
// That destroys the ones whose claim has gone. It returns the verdicts that it acted on.
func (c Commands) SettleHeld(ctx context.Context, listed []corev1.PersistentVolume) ([]Judged, error) {
	settled := make([]Judged, len(listed))
	errs := kube.Each(c.Workers, len(listed), func(i int) error {
		// Most are still held, and one read shows that.
		volume, err := kube.Find[corev1.PersistentVolume](ctx, c.Client, "", listed[i].Name)
		if volume == nil || len(HoldsOn(volume)) > 0 {
			return err
		}
		settled[i] = c.judgeAndWrite(ctx, volume, func(facts trash.Facts) (trash.Verdict, error) { return trash.AfterHolds(facts), nil })
		if errors.Is(settled[i].Err, ErrGone) {
			return nil
		}
		return client.IgnoreNotFound(settled[i].Err)
	})
	return slices.DeleteFunc(settled, func(judged Judged) bool { return judged.Err != nil || judged.Verdict.Action == trash.Leave }), errors.Join(errs...)
}
