// Package node adds a real node to the lab: kubelet, containerd and kube-proxy, with Velero as a pod.
// It needs root. All of it runs in namespaces of its own, which have no route out and end with one process.
package node

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/holdfast-dev/holdfast/e2e/toolchain"
)

const (
	// Name is the Node's name.
	Name    = "node"
	address = "10.88.0.1"

	dirVariable = "HOLDFAST_NODE_DIR"
	// pidVariable is set by init.sh.
	pidVariable = "HOLDFAST_NODE_PID"

	toolsFile  = "tools.json"
	imagesFile = "images.tar"
)

//go:embed init.sh
var initScript string

// Inside says whether Rerun started this program.
func Inside() bool { return os.Getenv(pidVariable) != "" }

// Options say what a node has beside Velero and Holdfast.
type Options struct {
	// Operator builds and installs CloudNativePG.
	Operator bool
}

// Rerun builds what a node needs into dir, and runs this program again inside new namespaces, where it can call Start.
// When it returns, every process, container and mount of the node has gone.
func Rerun(ctx context.Context, dir string, options Options) error {
	if err := Check(); err != nil {
		return err
	}
	if err := prepare(ctx, dir, options); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, "/bin/sh", append([]string{"-c", initScript, "init", self}, os.Args[1:]...)...)
	command.Env = append(os.Environ(), "PATH="+systemPath(), dirVariable+"="+dir, "HOLDFAST_NODE_NAME="+Name, "HOLDFAST_NODE_ADDRESS="+address)
	command.Stdout, command.Stderr, command.SysProcAttr = os.Stdout, os.Stderr, isolated()
	return errors.Join(command.Run(), RemoveCgroups(dir))
}

// prepare does what may need the network.
func prepare(ctx context.Context, dir string, options Options) error {
	tools, err := toolchain.EnsureForNode(ctx, os.Stderr)
	if err != nil {
		return err
	}
	if options.Operator {
		if err := tools.AddOperator(ctx, os.Stderr); err != nil {
			return err
		}
	}
	for _, program := range systemPrograms {
		if tools.Programs[program], err = find(program); err != nil {
			return err
		}
	}
	if err := writeImages(ctx, tools, filepath.Join(dir, imagesFile)); err != nil {
		return err
	}
	encoded, err := json.Marshal(tools)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, toolsFile), encoded, 0o644)
}

func preparedTools(dir string) (*toolchain.Toolchain, error) {
	encoded, err := os.ReadFile(filepath.Join(dir, toolsFile))
	if err != nil {
		return nil, err
	}
	tools := &toolchain.Toolchain{}
	return tools, json.Unmarshal(encoded, tools)
}

// RemoveCgroups removes the empty cgroups of the containers that ran in dir. No namespace takes those with it.
func RemoveCgroups(dir string) error {
	containers, err := os.ReadDir(filepath.Join(dir, "containers", containerdNamespace))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// Version 1 has a tree for each controller, and version 2 has one.
	parents, _ := filepath.Glob("/sys/fs/cgroup/*/" + containerdNamespace)
	for _, parent := range append(parents, "/sys/fs/cgroup/"+containerdNamespace) {
		for _, container := range containers {
			if removeErr := os.Remove(filepath.Join(parent, container.Name())); !errors.Is(removeErr, fs.ErrNotExist) {
				err = errors.Join(err, removeErr)
			}
		}
		// It stays while another node has containers in it.
		_ = os.Remove(parent)
	}
	return err
}
