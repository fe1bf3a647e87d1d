package restoreitemaction

import (
	"context"

	"github.com/vmware-tanzu/velero/pkg/plugin/velero"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/kubevirt"
	"github.com/holdfast-dev/holdfast/internal/velero/installed"
)

// followUp sees an item again when Velero has restored the additional items of the first action, whose sessions it shares.
type followUp struct{ *action }

func (followUp) Name() string { return installed.FollowUpAction }

func (followUp) AppliesTo() (velero.ResourceSelector, error) {
	return velero.ResourceSelector{IncludedResources: []string{
		"persistentvolumeclaims", "volumesnapshots.snapshot.storage.k8s.io", "volumegroupsnapshots." + groups.APIGroup, kubevirt.SnapshotsResource, kubevirt.RestoresResource, kubevirt.ClonesResource,
	}}, nil
}

func (f followUp) Execute(input *velero.RestoreItemActionExecuteInput) (*velero.RestoreItemActionExecuteOutput, error) {
	session, err := f.session(input.Restore)
	if err != nil {
		return nil, err
	}
	item := kube.Item(input.Item)
	result, err := session.FollowUp(context.Background(), item, kube.Item(input.ItemFromBackup))
	if err != nil {
		return nil, err
	}
	return &velero.RestoreItemActionExecuteOutput{UpdatedItem: item, SkipRestore: result.Skip, OperationID: result.Operation}, nil
}
