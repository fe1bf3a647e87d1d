//go:build node

// Package nodetests proves the install on a real node: kubelet runs Velero, Holdfast's image and the application.
// They need root, and `make test-node` runs them. A test that restarts Velero must not be parallel.
package nodetests

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/e2e/node"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

var running *node.Node

func TestMain(m *testing.M) {
	os.Exit(node.Main(node.Options{}, func(started *node.Node) int {
		running = started
		story.Share(running.Velero)
		return m.Run()
	}))
}

func awaitReady(cluster *story.Cluster, namespace, pod string) {
	cluster.T.Helper()
	story.Await(cluster, namespace, pod, func(pod *corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].Ready
	})
}

// follow runs a section of the install page, and waits for Velero in case that restarted it.
func follow(t *testing.T, heading string) {
	t.Helper()
	story.Shared(t).Follow(heading, node.HoldfastImage)
	require.NoError(t, running.AwaitVelero(t.Context()))
}
