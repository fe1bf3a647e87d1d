package backup

import (
	"context"
	"fmt"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// noteBorrowed says on the Backup that it needs an earlier backup's snapshot. A cluster that shares
// the bucket cannot see this one's holds, and would otherwise destroy the snapshot with that backup.
func (s *Session) noteBorrowed(ctx context.Context, handle holds.Handle) error {
	noted := s.backup.DeepCopy()
	kube.Annotate(noted, holds.BorrowedKey(handle), "true")
	if err := s.Client.Patch(ctx, noted, client.MergeFrom(s.backup)); err != nil {
		return fmt.Errorf("annotating Backup %s: %w", s.backup.Name, err)
	}
	return nil
}

// borrowerOf returns the name of a backup that still needs a snapshot which it did not take, or "".
func borrowerOf(handle holds.Handle, all []velerov1.Backup) string {
	at := slices.IndexFunc(all, func(backup velerov1.Backup) bool { return holds.Borrows(&backup, handle) })
	if at < 0 {
		return ""
	}
	return all[at].Name
}
