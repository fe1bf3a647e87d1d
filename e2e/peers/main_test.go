//go:build peers

// Package peers runs Holdfast beside outside programs that the other tests do without: Velero 1.14, and the AWS EBS CSI driver.
package peers

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

func TestMain(m *testing.M) { os.Exit(story.MainWithoutGroupAPI(m, story.WithPeers)) }

// shopWithHistory has "tuesday" in the claim orders, and "monday" in the snapshot nightly. Both are of one class.
func shopWithHistory(velero *story.Velero, class story.Option) *story.Space {
	velero.T.Helper()
	shop := velero.NewNamespace()
	shop.NewClaim("orders", class).Write("monday")
	shop.Snapshot("nightly", "orders", class)
	shop.Claim("orders").Write("tuesday")
	return shop
}

// holdfast runs a command that must end with an exit code, and returns all that it printed.
func holdfast(shop *story.Space, code int, args ...string) string {
	shop.T.Helper()
	output := shop.Try("", "holdfast", append(args, "--velero-namespace="+shop.Velero.Install.Namespace)...)
	require.Equal(shop.T, code, output.Code, output.Stdout+output.Stderr)
	return output.Stdout + output.Stderr
}

// requireEmptyStorage waits until storage has no snapshot and no volume of a namespace.
func requireEmptyStorage(shop *story.Space) {
	shop.T.Helper()
	shop.AwaitStored()
	shop.AwaitOnlyClaimedVolumes()
}
