package holds_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/pkg/holds"
)

func TestAnEarlierCutIsReleasedWhereverItsHoldIs(t *testing.T) {
	for name, test := range map[string]struct {
		mishap   mishap
		anchored bool
	}{
		"on its own content":                   {nothingHappens, false},
		"on that and an anchor":                {nothingHappens, true},
		"on an anchor, its content deleted":    {contentDeleted, true},
		"on an anchor, its annotations erased": {annotationsErased, true},
	} {
		t.Run(name, func(t *testing.T) {
			inWatchedCluster(t, func(t *testing.T, c *watchedCluster, killed *holds.Ledger) {
				for handle, claim := range map[string]types.NamespacedName{
					"earlier": orders, "recorded": orders, "wal": {Namespace: "shop", Name: "wal"}, "bank": {Namespace: "bank", Name: "orders"},
				} {
					own, record := c.holdCut(t, killed, claim, handle)
					test.mishap(c, own)
					if test.anchored {
						require.NoError(t, killed.AnchorCut(t.Context(), nightly, record, claim))
					}
				}

				restarted := holds.NewWatchingLedger(c, 1)
				released, err := restarted.ReleaseEarlierCuts(t.Context(), nightly.ID, orders, holds.Handle{Driver: "model", ID: "recorded"})
				require.NoError(t, err)
				require.Equal(t, map[holds.Handle]bool{{Driver: "model", ID: "earlier"}: true}, released)
				for _, content := range c.contentList {
					handle := holds.HandleOf(content).ID
					require.Equal(t, handle == "earlier", len(holds.On(content)) == 0, "%s of %s", content.Name, handle)
					require.Equal(t, holds.Delete, holds.NotedPolicy(content))
				}
			})
		})
	}
}
