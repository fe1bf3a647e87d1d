package drill

import (
	"context"
	"fmt"
	"strings"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/phases"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// remove deletes all that a drill made, however far it got. It can be run again.
func (f footprint) remove(ctx context.Context) error {
	// A restore that is still running would make the namespace again. That the Restores themselves go takes a writable bucket, so it comes last.
	stopRestores := func(ctx context.Context) error { return f.removeRestores(ctx, mayCreateObjects) }
	dropRestores := func(ctx context.Context) error {
		return f.removeRestores(ctx, func(velerov1.Restore) bool { return true })
	}
	for _, step := range []func(context.Context) error{stopRestores, f.removeScratch, f.removeContents, f.removeBackup, dropRestores} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w. The next drill removes what is left of %s", err, f.name())
		}
	}
	return client.IgnoreNotFound(f.client.Delete(ctx, &corev1.ConfigMap{ObjectMeta: f.meta(f.veleroNamespace, f.name())}))
}

// mayCreateObjects is false of a Restore that has ended, or that only waits for its operations and is being deleted.
func mayCreateObjects(restore velerov1.Restore) bool {
	phase := string(restore.Status.Phase)
	return !phases.RestoreEnded(&restore) && (restore.DeletionTimestamp == nil || !strings.HasPrefix(phase, "Waiting"))
}

// removeRestores deletes the drill's Restores, and waits for those that matter.
func (f footprint) removeRestores(ctx context.Context, matters func(velerov1.Restore) bool) error {
	return kube.Until(ctx, func() (waitingFor string, _ error) {
		var list velerov1.RestoreList
		if err := f.client.List(ctx, &list, client.InNamespace(f.veleroNamespace), client.MatchingLabels{keys.Drill: f.id}); err != nil {
			return "", err
		}
		for _, restore := range list.Items {
			// While it finalizes, Velero waits ten minutes for any claim that has gone, and blocks other restores.
			if restore.DeletionTimestamp == nil && !strings.HasPrefix(string(restore.Status.Phase), "Finalizing") {
				if err := client.IgnoreNotFound(f.client.Delete(ctx, &restore)); err != nil {
					return "", err
				}
			}
			if matters(restore) {
				waitingFor = "restore " + restore.Name + " to go"
			}
		}
		return waitingFor, nil
	})
}

// removeScratch takes other people's finalizers off the drill's own copies, which nothing else would.
func (f footprint) removeScratch(ctx context.Context) error {
	return f.deleteScratch(ctx, func(_ *corev1.Namespace, waited time.Duration) error {
		return f.removeFinalizers(ctx, deletionFacts{scratch: f.name(), waited: waited, cleaningUp: true})
	})
}

func (f footprint) removeContents(ctx context.Context) error {
	return kube.Until(ctx, func() (string, error) {
		standings, err := f.ledger.Survey(ctx, nil)
		if err != nil {
			return "", err
		}
		used := map[holds.Handle]bool{}
		for _, standing := range standings {
			used[standing.Handle] = standing.In(f.name())
		}
		if _, err := f.ledger.Settle(ctx, holds.SettleOptions{Only: holds.Among(used)}); err != nil {
			return "", err
		}
		remaining, err := f.ledger.DropSpare(ctx, f.name())
		if remaining == 0 {
			return "", err
		}
		return fmt.Sprintf("%d VolumeSnapshotContents to go", remaining), err
	})
}

// removeBackup deletes the backup that the drill took itself, and no other.
func (f footprint) removeBackup(ctx context.Context) error {
	backup, err := f.awaitBackup(ctx)
	if backup == nil || err != nil || backup.Labels[keys.Drill] != f.id {
		return err
	}
	request := &velerov1.DeleteBackupRequest{ObjectMeta: f.meta(f.veleroNamespace, ""), Spec: velerov1.DeleteBackupRequestSpec{BackupName: backup.Name}}
	request.GenerateName = backup.Name + "-"
	request.Labels[velerov1.BackupNameLabel] = backup.Name
	request.Labels[velerov1.BackupUIDLabel] = string(backup.UID)
	if err := f.client.Create(ctx, request); err != nil {
		return fmt.Errorf("asking Velero to delete backup %s: %w", backup.Name, err)
	}
	_, err = kube.UntilObject(ctx, f.client, backup.Namespace, backup.Name, func(left *velerov1.Backup) (string, error) {
		answered, err := kube.Find[velerov1.DeleteBackupRequest](ctx, f.client, request.Namespace, request.Name)
		if answered != nil && len(answered.Status.Errors) > 0 {
			return "", fmt.Errorf("backup %s was not deleted: %s", backup.Name, strings.Join(answered.Status.Errors, "; "))
		}
		if left == nil {
			return "", err
		}
		return "backup " + backup.Name + " to go", err
	})
	return err
}
