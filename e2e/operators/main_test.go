//go:build peers

// Package operators runs Holdfast under a real operator, CloudNativePG, on a real node. It needs root, and `make test-peers` runs it.
package operators

import (
	"os"
	"testing"

	"github.com/holdfast-dev/holdfast/e2e/node"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func TestMain(m *testing.M) {
	os.Exit(node.Main(node.Options{Operator: true}, func(running *node.Node) int {
		story.Share(running.Velero)
		return m.Run()
	}))
}
