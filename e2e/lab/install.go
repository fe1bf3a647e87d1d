package lab

import (
	"context"
	_ "embed"
	"fmt"
	"slices"
	"strings"

	velerocrds "github.com/vmware-tanzu/velero/config/crd/v1/crds"
	movercrds "github.com/vmware-tanzu/velero/config/crd/v2alpha1/crds"

	"github.com/holdfast-dev/holdfast/e2e/cdimodel"
)

var (
	//go:embed manifests/classes.yaml
	classes string
	//go:embed manifests/datavolumes.yaml
	dataVolumeCRD string
	//go:embed manifests/kubevirt.yaml
	kubeVirtCRDs string
)

// installCRDs comes before Velero and the controller manager, which are slow to notice a new CRD.
func (c *Cluster) installCRDs(ctx context.Context) error {
	for _, crd := range slices.Concat(velerocrds.CRDs, movercrds.CRDs) {
		if err := c.Client.Create(ctx, crd.DeepCopy()); err != nil {
			return err
		}
	}
	if err := c.kubectl(ctx, dataVolumeCRD+"---\n"+kubeVirtCRDs, "create", "--validate=false", "-f", "-"); err != nil {
		return err
	}
	if err := c.installSnapshotCRDs(ctx); err != nil {
		return err
	}
	stopWebhook, err := cdimodel.Install(ctx, c.Client)
	if err != nil {
		return err
	}
	c.Lab.onStop(stopWebhook)
	return c.APIServer.await(ctx, func(ctx context.Context) error {
		return c.kubectl(ctx, "", "get", "datavolumes,virtualmachines,virtualmachinerestores,backups")
	})
}

// UseCRDsOf replaces Velero's CRDs with another Velero's. The API server then drops the fields that this one does not know.
func (c *Cluster) UseCRDsOf(ctx context.Context, velero string) error {
	return c.kubectl(ctx, "", "replace", "--validate=false", "-f", c.Lab.Tools.CRDsOf(velero))
}

func (c *Cluster) installClasses(ctx context.Context) error {
	return c.kubectl(ctx, classes, "create", "--validate=false", "-f", "-")
}

func (c *Cluster) kubectl(ctx context.Context, input string, args ...string) error {
	command := c.Command(ctx, "kubectl", args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("kubectl %s: %w\n%s", strings.Join(args, " "), err, output)
	}
	return nil
}
