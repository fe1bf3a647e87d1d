package holds_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/pkg/holds"
)

var nightly = holds.Hold{ID: "11111111-2222-3333-4444-555555555555", Backup: "velero/nightly"}

// finishCut adds a cut that nightly holds. meanwhile is what befalls its content while its VolumeSnapshot is deleted.
func (c *watchedCluster) finishCut(t *testing.T, ledger *holds.Ledger, claim types.NamespacedName, handle string, meanwhile func(*watchedCluster, *holds.Content)) {
	content := c.addContent("cut-"+handle, handle, holds.Delete)
	content.Spec.Source.VolumeHandle, content.Spec.Source.SnapshotHandle = new("volume"), nil
	snapshot := &content.Spec.VolumeSnapshotRef
	snapshot.Namespace, snapshot.Name, snapshot.UID = claim.Namespace, holds.CutGenerateName(nightly.ID)+handle, c.newUID()
	held := content.DeepCopy()
	require.NoError(t, ledger.HoldCut(t.Context(), nightly, held, claim.Name))
	record := holds.Describe(held, "cluster")
	record.Cut = true
	meanwhile(c, c.contentList[len(c.contentList)-1])
	require.NoError(t, ledger.SecureCut(t.Context(), nightly, record, claim))
}

func TestAnEarlierCutIsReleasedWhereverItsHoldIs(t *testing.T) {
	for name, meanwhile := range map[string]func(*watchedCluster, *holds.Content){
		"on its own content":                   func(*watchedCluster, *holds.Content) {},
		"on an anchor, its content deleted":    func(c *watchedCluster, _ *holds.Content) { c.contentList = c.contentList[:len(c.contentList)-1] },
		"on an anchor, its annotations erased": func(_ *watchedCluster, content *holds.Content) { content.Annotations = nil },
	} {
		t.Run(name, func(t *testing.T) {
			inWatchedCluster(t, func(t *testing.T, c *watchedCluster, killed *holds.Ledger) {
				orders := types.NamespacedName{Namespace: "shop", Name: "orders"}
				c.finishCut(t, killed, orders, "earlier", meanwhile)
				c.finishCut(t, killed, orders, "recorded", meanwhile)
				c.finishCut(t, killed, types.NamespacedName{Namespace: "shop", Name: "wal"}, "wal", meanwhile)
				c.finishCut(t, killed, types.NamespacedName{Namespace: "bank", Name: "orders"}, "bank", meanwhile)

				restarted := holds.NewWatchingLedger(c, 1)
				released, err := restarted.ReleaseEarlierCuts(t.Context(), nightly.ID, orders, holds.Handle{Driver: "model", ID: "recorded"})
				require.NoError(t, err)
				require.Equal(t, map[holds.Handle]bool{{Driver: "model", ID: "earlier"}: true}, released)
				for _, content := range c.contentList {
					handle := holds.HandleOf(content).ID
					isHeld := slices.ContainsFunc(holds.On(content), func(hold holds.Hold) bool { return hold.ID == nightly.ID })
					require.Equal(t, handle != "earlier", isHeld, "%s of %s", content.Name, handle)
					require.Equal(t, holds.Delete, holds.NotedPolicy(content))
				}
			})
		})
	}
}
