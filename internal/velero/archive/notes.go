package archive

import (
	"context"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"github.com/vmware-tanzu/velero/pkg/itemoperation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// RestoreNotes returns what Holdfast's operations had to say when they ended, other than their errors.
func RestoreNotes(ctx context.Context, c client.Client, backup *velerov1.Backup, restore *velerov1.Restore, options Options) ([]string, error) {
	operations, err := downloadJSON[[]itemoperation.RestoreOperation](ctx, c, backup, velerov1.DownloadTargetKindRestoreItemOperations, restore.Name, options)
	var notes []string
	for _, operation := range operations {
		if strings.HasPrefix(operation.Spec.RestoreItemAction, keys.Prefix) && operation.Status.Description != "" {
			notes = append(notes, strings.Split(operation.Status.Description, "; ")...)
		}
	}
	return notes, err
}
