package cli

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/pkg/holds"
)

func TestSnapshotsAreSummed(t *testing.T) {
	monday, tuesday := holds.HoldInfo{Hold: holds.Hold{ID: "1", Backup: "velero/monday"}}, holds.HoldInfo{Hold: holds.Hold{ID: "2", Backup: "velero/tuesday"}}
	earlierMonday := holds.HoldInfo{Hold: holds.Hold{ID: "3", Backup: "velero/monday"}, Missing: true}
	items := []holds.Item{
		{Namespace: "shop", Bytes: 4 << 30, Policy: holds.Delete, Holds: []holds.HoldInfo{monday}},
		{Namespace: "shop", Bytes: 2 << 30, Policy: holds.Delete, Holds: []holds.HoldInfo{monday, tuesday}},
		{Namespace: "shop", Bytes: 1 << 30, Policy: holds.Delete, Holds: []holds.HoldInfo{tuesday}, BoundTo: []string{"shop/nightly"}},
		{Namespace: "bank", Bytes: 512<<20 + 7, Policy: holds.Retain, Holds: []holds.HoldInfo{earlierMonday}, State: holds.StateOrphaned},
		{Namespace: "bank"},
	}
	text := func(by sumBy) string {
		listing := newSnapshotListing(items, by)
		return withTotals{sumsTable(listing.Sums, by), listing}.String()
	}
	require.Equal(t, `BACKUP                    SNAPSHOTS   SIZE    ITS DELETION FREES
velero/monday             2           6Gi     4Gi
velero/tuesday            2           3Gi     0
velero/monday (missing)   1           512Mi   0
(no backup)               1           0       -

Total: 5 snapshot(s), 7.5Gi. Held by backups: 4, 7.5Gi. Of those, by missing backups: 1, 512Mi.
A snapshot that several backups hold is in the row of each, and once in the total.
The driver gives no size for 1 of them.
Sizes are nominal: what a restore needs, and not what storage uses or bills.
`, text(byBackup))
	require.Contains(t, text(byNamespace), "shop        3           7Gi\nbank        2           512Mi\n\nTotal: 5 ")
	require.NotContains(t, text(byNamespace), "several backups")

	empty, err := json.Marshal(newSnapshotListing(nil, byBackup))
	require.NoError(t, err)
	require.JSONEq(t, `{"items": [], "total": {"count": 0, "bytes": 0}}`, string(empty))
}

func TestWhatSnapshotsCanBeSummedBy(t *testing.T) {
	require.Contains(t, runLine(t, nil, "snapshots list --sum-by=Backups").stderr, errNoCluster.Error())
	require.Contains(t, runLine(t, nil, "snapshots list --sum-by=driver").stderr, "by namespace or by backup")
}
