package lab

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/go-logr/logr"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	groupv1beta2 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumegroupsnapshot/v1beta2"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// Cluster is a control plane with the snapshot controller and the driver's sidecars. It has no node, unless package node adds one.
type Cluster struct {
	Lab        *Lab
	Name       string
	Kubeconfig string
	Config     *rest.Config
	Client     client.Client
	APIServer  *Process
	// ProvisionerFlags are those beyond what the lab needs.
	ProvisionerFlags []string

	withoutGroupAPI bool
	processes       []*Process
}

// ClusterOption changes a cluster before it starts.
type ClusterOption func(*Cluster)

// WithProvisionerFlags adds to a cluster's ProvisionerFlags.
func WithProvisionerFlags(flags ...string) ClusterOption {
	return func(c *Cluster) { c.ProvisionerFlags = append(c.ProvisionerFlags, flags...) }
}

// StartCluster starts an empty cluster on the lab's storage.
func (l *Lab) StartCluster(ctx context.Context, name string, options ...ClusterOption) (*Cluster, error) {
	c := &Cluster{Lab: l, Name: name}
	for _, option := range options {
		option(c)
	}
	c.Kubeconfig = c.file("kubeconfig")
	if err := os.MkdirAll(c.file(""), 0o700); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{c.startAPIServer, c.installCRDs, c.installClasses, c.installGroupClasses, c.startControllers} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Stop ends the cluster's processes, and leaves the rest of the lab running.
func (c *Cluster) Stop() {
	for _, process := range c.processes {
		process.Kill()
	}
}

// Command prepares a program of the toolchain, or one at an absolute path, to run against this cluster.
func (c *Cluster) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, c.Lab.Tools.Path(program), args...)
	command.Env = c.environment()
	return command
}

// Run starts a program beside the cluster. Its log is named after name.
func (c *Cluster) Run(name, program string, args ...string) (*Process, error) {
	return c.Lab.startProcess(c.Name+"-"+name, program, c.environment(), args...)
}

// RunWithPath is Run for a program that starts others, which it finds on path.
func (c *Cluster) RunWithPath(path, program string, args ...string) (*Process, error) {
	return c.Lab.startProcess(c.Name+"-"+program, program, append(c.environment(), "PATH="+path), args...)
}

func (c *Cluster) runPart(program string, args ...string) (*Process, error) {
	process, err := c.Run(program, program, args...)
	if err == nil {
		c.processes = append(c.processes, process)
	}
	return process, err
}

// environment is all that a child sees, so that none can read the user's kubeconfig or cloud credentials.
func (c *Cluster) environment() []string {
	return []string{
		"HOME=" + filepath.Join(c.Lab.Dir, "home"), "PATH=" + c.Lab.bin(), "TMPDIR=" + c.Lab.sockets,
		"KUBECONFIG=" + c.Kubeconfig, "AWS_EC2_METADATA_DISABLED=true", "GOGC=" + os.Getenv("GOGC"),
	}
}

func (c *Cluster) file(name string) string { return filepath.Join(c.Lab.Dir, "clusters", c.Name, name) }

func (c *Cluster) connect() (err error) {
	log.SetLogger(logr.Discard())
	types := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, apiextensionsv1.AddToScheme, snapshotv1.AddToScheme, groupv1beta2.AddToScheme, velerov1.AddToScheme)
	if err := builder.AddToScheme(types); err != nil {
		return err
	}
	c.Client, err = client.New(c.Config, client.Options{Scheme: types})
	return err
}
