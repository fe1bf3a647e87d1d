package story

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/toolchain"
)

// WithPeers makes Main build the peers too.
func WithPeers(ctx context.Context, tools *toolchain.Toolchain) error {
	return tools.AddPeers(ctx, os.Stderr)
}

// NewClusterOfOldVelero is NewClusterWithoutGroupAPI with the CRDs of Velero 1.14.
func NewClusterOfOldVelero(t testing.TB) *Cluster {
	t.Helper()
	cluster := NewClusterWithoutGroupAPI(t)
	require.NoError(t, cluster.UseCRDsOf(t.Context(), toolchain.OldVelero))
	return cluster
}

// NewOldVelero is NewVelero for Velero 1.14, which runs one backup at a time.
func (c *Cluster) NewOldVelero(options lab.VeleroOptions) *Velero {
	c.T.Helper()
	namespace := Unique("velero")
	options.Program, options.Prefix = toolchain.OldVelero, namespace
	options.Args = slices.DeleteFunc(slices.Concat(testFlags, options.Args), func(flag string) bool { return strings.HasPrefix(flag, "--concurrent-backups") })
	install, err := c.StartVelero(c.T.Context(), namespace, options)
	require.NoError(c.T, err)
	c.T.Cleanup(install.Server.Kill)
	return &Velero{Cluster: c, Install: install}
}
