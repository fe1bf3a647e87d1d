package node

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/lab"
)

const (
	addressRange        = "10.88.0.0/24"
	containerdNamespace = "k8s.io"
)

//go:embed config
var configs embed.FS

// Node is a cluster with one node. It has no Stop: it ends with the program that started it.
type Node struct {
	*lab.Cluster
	Velero *lab.Velero
}

// Start starts the node, installs Velero, and adds Holdfast as the README says. It works only Inside.
func Start(ctx context.Context) (*Node, error) {
	if !Inside() {
		return nil, errors.New("a node starts only in the namespaces that Rerun makes")
	}
	dir := os.Getenv(dirVariable)
	tools, err := preparedTools(dir)
	if err != nil {
		return nil, err
	}
	l, err := lab.StartForNode(dir, tools, address)
	if err != nil {
		return nil, err
	}
	n := &Node{}
	if n.Cluster, err = l.StartCluster(ctx, "main"); err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{n.writeConfigs, n.serveNames, n.startContainerd, n.pauseForCuts, n.startKubelet, n.applyOperator, n.installVelero, n.addPlugin, n.awaitOperator} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func (n *Node) config(name string) string { return filepath.Join(n.Lab.Dir, "config", name) }

func (n *Node) writeConfigs(context.Context) error {
	plugins, err := cniFolder()
	if err != nil {
		return err
	}
	values := map[string]string{"SANDBOX_IMAGE": sandboxImage, "CNI_FOLDER": plugins, "CONFIG_FOLDER": n.config(""), "ADDRESS_RANGE": addressRange, "ADDRESS": address}
	files, err := configs.ReadDir("config")
	if err := errors.Join(err, os.MkdirAll(n.config(""), 0o700)); err != nil {
		return err
	}
	for _, file := range files {
		template, err := configs.ReadFile("config/" + file.Name())
		if err != nil {
			return err
		}
		text := os.Expand(string(template), func(name string) string { return values[name] })
		if err := os.WriteFile(n.config(file.Name()), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) startContainerd(ctx context.Context) error {
	containerd, err := n.RunWithPath(systemPath(), "containerd", "--config="+n.config("containerd.toml"))
	if err != nil {
		return err
	}
	if err := containerd.Await(ctx, func(ctx context.Context) error { return n.run(ctx, "ctr", "version") }); err != nil {
		return err
	}
	archive := filepath.Join(n.Lab.Dir, imagesFile)
	return errors.Join(n.run(ctx, "ctr", "--namespace", containerdNamespace, "images", "import", archive), os.Remove(archive))
}

func (n *Node) startKubelet(ctx context.Context) error {
	if _, err := csidriver.ServeNode(n.Lab.Storage, Name, "/var/lib/kubelet/plugins_registry"); err != nil {
		return err
	}
	kubeconfig := "--kubeconfig=" + n.Kubeconfig
	_, schedulerErr := n.Run("kube-scheduler", "kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0")
	// The zeros keep it from changing the host's connection tracking.
	_, proxyErr := n.RunWithPath(systemPath(), "kube-proxy", kubeconfig, "--cluster-cidr="+addressRange,
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0")
	kubelet, kubeletErr := n.RunWithPath(systemPath(), "kubelet", kubeconfig, "--config="+n.config("kubelet.yaml"), "--node-ip="+address)
	if err := errors.Join(schedulerErr, proxyErr, kubeletErr); err != nil {
		return err
	}
	return kubelet.Await(ctx, n.takesPods)
}

func (n *Node) takesPods(ctx context.Context) error {
	var node corev1.Node
	var drivers storagev1.CSINode
	key := client.ObjectKey{Name: Name}
	if err := errors.Join(n.Client.Get(ctx, key, &node), n.Client.Get(ctx, key, &drivers)); err != nil {
		return err
	}
	if len(node.Spec.Taints) > 0 {
		return fmt.Errorf("the node has the taints %v", node.Spec.Taints)
	}
	if len(drivers.Spec.Drivers) == 0 {
		return errors.New("the CSI driver has not registered")
	}
	return nil
}

func (n *Node) run(ctx context.Context, program string, args ...string) error {
	if said, err := n.Command(ctx, program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %v: %w\n%s", program, args, err, said)
	}
	return nil
}
