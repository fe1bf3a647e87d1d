package lab

import (
	"context"
	_ "embed"
	"fmt"
	"path/filepath"
	"strings"
)

//go:embed manifests/groupclasses.yaml
var groupClasses string

// WithoutGroupAPI leaves the CRDs and classes of group snapshots out of a cluster.
func WithoutGroupAPI(c *Cluster) { c.withoutGroupAPI = true }

// groupGate is a flag of snapshot-controller and csi-snapshotter. With the gate on, the controller waits for the group CRDs before it starts.
func (c *Cluster) groupGate() string {
	return fmt.Sprintf("--feature-gates=CSIVolumeGroupSnapshot=%t", !c.withoutGroupAPI)
}

// installSnapshotCRDs returns when they are served.
func (c *Cluster) installSnapshotCRDs(ctx context.Context) error {
	resources := map[string][]string{
		"snapshot.storage.k8s.io": {"volumesnapshots", "volumesnapshotcontents", "volumesnapshotclasses"},
	}
	if !c.withoutGroupAPI {
		resources["groupsnapshot.storage.k8s.io"] = []string{"volumegroupsnapshots", "volumegroupsnapshotcontents", "volumegroupsnapshotclasses"}
	}
	create := []string{"create", "--validate=false"}
	var names []string
	for group, plurals := range resources {
		for _, plural := range plurals {
			create = append(create, "-f", filepath.Join(c.Lab.Tools.SnapshotCRDs, group+"_"+plural+".yaml"))
			names = append(names, plural)
		}
	}
	if err := c.kubectl(ctx, "", create...); err != nil {
		return err
	}
	return c.APIServer.await(ctx, func(ctx context.Context) error {
		return c.kubectl(ctx, "", "get", strings.Join(names, ","))
	})
}

func (c *Cluster) installGroupClasses(ctx context.Context) error {
	if c.withoutGroupAPI {
		return nil
	}
	return c.kubectl(ctx, groupClasses, "create", "--validate=false", "-f", "-")
}
