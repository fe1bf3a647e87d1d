// Package scenarios proves Holdfast's behaviour on the lab, by comparing bytes and looking at storage.
package scenarios

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/kubevirtmodel"
	"github.com/holdfast-dev/holdfast/e2e/snapshotter"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func TestMain(m *testing.M) {
	kubevirtmodel.ServeIfAsked()
	snapshotter.ServeIfAsked()
	os.Exit(story.Main(m))
}

// shopWithHistory has "tuesday" in the claim orders, and "monday" in the snapshot nightly.
func shopWithHistory(velero *story.Velero) (shop *story.Space, nightly string) {
	velero.T.Helper()
	shop = velero.NewNamespace()
	shop.NewClaim("orders").Write("monday")
	nightly = shop.Snapshot("nightly", "orders")
	shop.Claim("orders").Write("tuesday")
	return shop, nightly
}

func requireHistory(shop *story.Space) {
	shop.T.Helper()
	require.Equal(shop.T, "tuesday", shop.Claim("orders").Read())
	require.Equal(shop.T, "monday", shop.Clone("nightly").Read())
}
