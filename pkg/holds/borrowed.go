package holds

import (
	"context"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/backups"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// BorrowedKey annotates a Backup that needs a snapshot which an earlier backup took. A cluster
// that shares the bucket cannot see the borrower's hold, but it sees this.
func BorrowedKey(handle Handle) string {
	return keys.BorrowedPrefix + kube.Digest(handle.Driver, handle.ID)
}

// Borrows reports whether a backup still needs a snapshot that it did not take.
func Borrows(backup *velerov1.Backup, handle Handle) bool {
	return backup.Status.Phase != velerov1.BackupPhaseDeleting && metav1.HasAnnotation(backup.ObjectMeta, BorrowedKey(handle))
}

// holdForBorrowers comes before a backup's holds go. An anchor may be all that this cluster has of
// another's snapshot, so it gets the hold of each backup beside that one which has borrowed it, or a member of it.
func (l *Ledger) holdForBorrowers(ctx context.Context, lender *velerov1.Backup, holders []*Content) error {
	anchors := slices.DeleteFunc(slices.Clone(holders), func(content *Content) bool { return RoleOf(content) != RoleAnchor })
	if len(anchors) == 0 {
		return nil
	}
	others, err := backups.List(ctx, l.store, lender.Namespace)
	if err != nil {
		return err
	}
	for _, anchor := range anchors {
		for i := range others {
			other := &others[i]
			borrows := slices.ContainsFunc(append(MembersOf(anchor), HandleOf(anchor)), func(handle Handle) bool { return Borrows(other, handle) })
			if !borrows || other.UID == lender.UID {
				continue
			}
			hold := Hold{ID: records.HoldID(other), Backup: kube.Name(other)}
			if err := ignoreGoing(l.patchWithRetry(ctx, anchor, notTerminating, func(content *Content) { putHold(content, hold) })); err != nil {
				return err
			}
		}
	}
	return nil
}
