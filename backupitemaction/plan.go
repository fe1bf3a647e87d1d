package backupitemaction

import (
	"context"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"github.com/vmware-tanzu/velero/pkg/plugin/velero"
	blockv1 "github.com/vmware-tanzu/velero/pkg/plugin/velero/itemblockaction/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

// planAction learns which pods, claims and volumes passed Velero's filters, before any hook or action runs on them.
// It also keeps the pods of a VM in one block.
type planAction struct{ sessions *sessions }

var _ blockv1.ItemBlockAction = planAction{}

func (planAction) Name() string { return planName }

func (planAction) AppliesTo() (velero.ResourceSelector, error) {
	return velero.ResourceSelector{IncludedResources: []string{"pods", "persistentvolumeclaims", "persistentvolumes"}}, nil
}

func (a planAction) GetRelatedItems(item runtime.Unstructured, backup *velerov1.Backup) ([]velero.ResourceIdentifier, error) {
	session, err := a.sessions.of(backup)
	if err != nil {
		return nil, err
	}
	session.Start()
	ctx, planned := context.Background(), kube.Item(item)
	session.Planned(ctx, planned)
	var related []velero.ResourceIdentifier
	for _, pod := range session.PodsOfSameMachine(ctx, planned) {
		related = append(related, identify("pods", planned.GetNamespace(), pod))
	}
	return related, nil
}
