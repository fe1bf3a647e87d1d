package drill

import (
	"context"
	"fmt"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/velero/restores"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

func (d *drill) restore(ctx context.Context) error {
	if err := d.requireGuard(ctx); err != nil {
		return err
	}
	if err := d.makeScratch(ctx); err != nil {
		return err
	}
	d.restores++
	request := &velerov1.Restore{
		ObjectMeta: d.meta(d.VeleroNamespace, fmt.Sprintf("%s-%d", d.name(), d.restores)),
		Spec: velerov1.RestoreSpec{
			BackupName: d.backup.Name, IncludedNamespaces: []string{d.Namespace}, IncludedResources: harmlessResources,
			NamespaceMapping: map[string]string{d.Namespace: d.name()},
		},
	}
	if err := d.keepClaimsOut(ctx, request); err != nil {
		return err
	}
	if err := d.client.Create(ctx, request); err != nil {
		return fmt.Errorf("creating a Restore: %w", err)
	}
	return d.awaitRestore(ctx, request)
}

// keepClaimsOut excludes the claims that have no data. Restored, one could bind to a volume of production's.
func (d *drill) keepClaimsOut(ctx context.Context, request *velerov1.Restore) error {
	if len(d.unrestored) == 0 {
		return nil
	}
	policy := restores.Filter(request, d.name(), d.unrestored, nil)
	policy.ObjectMeta = d.meta(d.VeleroNamespace, d.name())
	return client.IgnoreAlreadyExists(d.client.Create(ctx, policy))
}

func (d *drill) awaitRestore(ctx context.Context, request *velerov1.Restore) error {
	// The data mover waits for a late-binding claim to be given a node.
	restore, err := restores.Await(ctx, d.client, request, func() (string, error) { return "", d.giveNodes(ctx, records.CoverDataMover) })
	if err != nil {
		return d.withStorageError(ctx, err, request.CreationTimestamp.Time)
	}
	messages, err := restores.Failures(ctx, d.client, d.backup, restore, d.Download)
	if len(messages) == 0 {
		return err
	}
	lost := losses{}
	for _, message := range messages {
		// People know the objects by their own namespace.
		lost.add("%s", strings.ReplaceAll(message, d.name()+"/", d.Namespace+"/"))
	}
	return lost
}
