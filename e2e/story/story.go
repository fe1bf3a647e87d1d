// Package story lets a scenario read as what a user does, on a lab that all tests share.
package story

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/toolchain"
)

// Patience is how long any condition is waited for.
const Patience = 3 * time.Minute

// testFlags make Velero poll often and work side by side. OnDefaults shows that they change no outcome.
var testFlags = []string{"--item-operation-sync-frequency=2s", "--concurrent-backups=4", "--disable-informer-cache"}

// The provisioner can leave its finalizer on a claim's source until its next sweep, which by default outlasts Patience.
const (
	quickSweep = "--snapshot-orphan-sweep-interval=5s"
	// NoSweep makes a new cluster's provisioner leave those finalizers for good.
	NoSweep = "--snapshot-orphan-sweep-interval=0"
)

var (
	shared  *lab.Velero
	counter atomic.Int64
)

// Main runs a package's tests on one lab. After a failure it keeps the lab's logs and says where.
func Main(m *testing.M, additions ...func(context.Context, *toolchain.Toolchain) error) int {
	return runOnLab(m, additions)
}

// MainWithoutGroupAPI is Main for a shared cluster that lacks the CRDs of group snapshots.
func MainWithoutGroupAPI(m *testing.M, additions ...func(context.Context, *toolchain.Toolchain) error) int {
	return runOnLab(m, additions, lab.WithoutGroupAPI)
}

func runOnLab(m *testing.M, additions []func(context.Context, *toolchain.Toolchain) error, options ...lab.ClusterOption) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "holdfast-test-")
	if err == nil {
		err = start(ctx, dir, additions, options)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "starting the lab:", err)
		return 1
	}
	finished := make(chan int, 1)
	go func() { finished <- m.Run() }()
	code := 1
	select {
	case code = <-finished:
	case <-ctx.Done():
	}
	shared.Cluster.Lab.Stop()
	if code != 0 && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "The lab's logs are in", dir)
	} else {
		_ = os.RemoveAll(dir)
	}
	return code
}

func start(ctx context.Context, dir string, additions []func(context.Context, *toolchain.Toolchain) error, options []lab.ClusterOption) error {
	tools, err := toolchain.Ensure(ctx, os.Stderr)
	if err != nil {
		return err
	}
	for _, add := range additions {
		if err := add(ctx, tools); err != nil {
			return err
		}
	}
	shared, err = lab.StartDefault(ctx, dir, tools, lab.VeleroOptions{Prefix: "shared", Args: testFlags}, append(options, lab.WithProvisionerFlags(quickSweep))...)
	return err
}

// Unique returns a name that no other test has.
func Unique(stem string) string { return fmt.Sprintf("%s-%d", stem, counter.Add(1)) }

// Eventually waits until check has no failed assertion.
func Eventually(t testing.TB, check func(t require.TestingT)) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { check(c) }, stageOf(t).patience, 200*time.Millisecond)
}

// Cluster is a lab's cluster as one test uses it.
type Cluster struct {
	*lab.Cluster
	T testing.TB
}

// Shared returns the cluster that tests share. They keep to namespaces and names of their own.
func Shared(t testing.TB) *Cluster { return &Cluster{Cluster: stageOf(t).velero.Cluster, T: t} }

// ownClusters keeps two cores from starting many control planes at once.
var ownClusters sync.Mutex

// NewCluster starts an empty cluster on the same bucket and storage, for this test alone.
func NewCluster(t testing.TB, provisionerFlags ...string) *Cluster {
	t.Helper()
	return newCluster(t, lab.WithProvisionerFlags(provisionerFlags...))
}

func newCluster(t testing.TB, option lab.ClusterOption) *Cluster {
	t.Helper()
	ownClusters.Lock()
	defer ownClusters.Unlock()
	cluster, err := shared.Cluster.Lab.StartCluster(t.Context(), Unique("cluster"), lab.WithProvisionerFlags(stageOf(t).provisionerFlags...), option)
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	return &Cluster{Cluster: cluster, T: t}
}

// Output is what a command printed, and how it ended.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// Try runs kubectl, velero or holdfast with some input.
func (c *Cluster) Try(input, program string, args ...string) Output {
	c.T.Helper()
	var stdout, stderr strings.Builder
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	defer cancel()
	command := c.Command(ctx, program, args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &stdout, &stderr
	if err := command.Run(); command.ProcessState == nil {
		require.NoError(c.T, err)
	}
	return Output{Stdout: stdout.String(), Stderr: stderr.String(), Code: command.ProcessState.ExitCode()}
}

// Must runs a command that has to succeed, and returns its standard output.
func (c *Cluster) Must(program string, args ...string) string {
	c.T.Helper()
	return c.succeeded(c.Try("", program, args...), program, args)
}

// Apply creates the objects in a manifest, which is a format for args.
func (c *Cluster) Apply(manifest string, args ...any) {
	c.T.Helper()
	create := []string{"create", "--validate=false", "-f", "-"}
	c.succeeded(c.Try(fmt.Sprintf(manifest, args...), "kubectl", create...), "kubectl", create)
}

func (c *Cluster) succeeded(output Output, program string, args []string) string {
	c.T.Helper()
	require.Zero(c.T, output.Code, "%s %s\n%s%s", program, strings.Join(args, " "), output.Stdout, output.Stderr)
	return output.Stdout
}
