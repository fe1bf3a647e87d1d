// Package lab runs real Kubernetes control planes, CSI sidecars and Velero as
// plain processes: no root, no containers, and loopback only.
package lab

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/johannesboyne/gofakes3"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/toolchain"
)

// Lab is a bucket and a storage system, and the clusters that share them.
type Lab struct {
	Dir     string
	Tools   *toolchain.Toolchain
	Storage *csidriver.Storage
	// Objects is the bucket's backend, for tests that read or damage a backup.
	Objects gofakes3.Backend

	// nodeAddress is where pods reach the API server and the bucket. It is empty in a lab without a node.
	nodeAddress string
	s3URL       string
	traffic     bucketTraffic
	// sockets is apart from Dir, whose path may be too long for a Unix socket.
	sockets string

	mutex   sync.Mutex
	stops   []func()
	stopped bool
}

// Start starts the bucket and the CSI driver. Everything is kept in dir.
func Start(dir string, tools *toolchain.Toolchain) (*Lab, error) { return StartForNode(dir, tools, "") }

// StartForNode is Start for a network of its own, in which a kubelet will join at nodeAddress.
func StartForNode(dir string, tools *toolchain.Toolchain, nodeAddress string) (_ *Lab, err error) {
	l := &Lab{Dir: dir, Tools: tools, nodeAddress: nodeAddress}
	defer func() {
		if err != nil {
			l.Stop()
		}
	}()
	for _, folder := range []string{"logs", "home", "bin"} {
		if err := os.MkdirAll(filepath.Join(dir, folder), 0o755); err != nil {
			return nil, err
		}
	}
	if err := l.link(l.bin(), "kubectl", "velero", "holdfast", "helm"); err != nil {
		return nil, err
	}
	if l.sockets, err = os.MkdirTemp("", "lab"); err != nil {
		return nil, err
	}
	l.onStop(func() { _ = os.RemoveAll(l.sockets) })
	if l.Storage, err = csidriver.NewStorage(filepath.Join(dir, "storage")); err != nil {
		return nil, err
	}
	stopDriver, err := csidriver.Serve(l.Storage, l.driverSocket())
	if err != nil {
		return nil, err
	}
	l.onStop(stopDriver)
	return l, l.serveBucket()
}

// StartDefault starts a lab with one cluster and Velero in the namespace velero.
func StartDefault(ctx context.Context, dir string, tools *toolchain.Toolchain, options VeleroOptions, clusterOptions ...ClusterOption) (*Velero, error) {
	l, err := Start(dir, tools)
	if err != nil {
		return nil, err
	}
	cluster, err := l.StartCluster(ctx, "main", clusterOptions...)
	if err != nil {
		l.Stop()
		return nil, err
	}
	velero, err := cluster.StartVelero(ctx, "velero", options)
	if err != nil {
		l.Stop()
		return nil, err
	}
	return velero, nil
}

// Stop ends every process of the lab, and returns when they are gone.
func (l *Lab) Stop() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, stop := range slices.Backward(l.stops) {
		stop()
	}
	l.stops, l.stopped = nil, true
}

// onStop runs stop at once if the lab has stopped meanwhile, so that nothing outlives it.
func (l *Lab) onStop(stop func()) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.stopped {
		stop()
		return
	}
	l.stops = append(l.stops, stop)
}

// S3URL is the address of the bucket's store.
func (l *Lab) S3URL() string { return l.s3URL }

func (l *Lab) hasNode() bool        { return l.nodeAddress != "" }
func (l *Lab) host() string         { return cmp.Or(l.nodeAddress, "127.0.0.1") }
func (l *Lab) bin() string          { return filepath.Join(l.Dir, "bin") }
func (l *Lab) driverSocket() string { return filepath.Join(l.sockets, "csi.sock") }

// link makes folder hold the named programs of the toolchain.
func (l *Lab) link(folder string, programs ...string) error {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return err
	}
	for _, program := range programs {
		path := l.Tools.Path(program)
		if path == "" {
			continue
		}
		if err := os.Symlink(path, filepath.Join(folder, filepath.Base(program))); err != nil {
			return err
		}
	}
	return nil
}
