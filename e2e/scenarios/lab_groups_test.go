package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func TestTheLabTellsAGroupFromTwoCutsByItsBytes(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	shop.Faults(csidriver.Faults{Writer: true})
	shop.NewClaim("data", story.InGroup("db")).Write("rows")
	shop.NewClaim("wal").Write("log").JoinGroup("db")
	shop.NewClaim("cache").Volume()

	shop.StartSnapshot("data", "data")
	shop.StartSnapshot("wal", "wal")
	singles := []string{*shop.Content("data").Status.SnapshotHandle, *shop.Content("wal").Status.SnapshotHandle}
	require.NotEqual(t, shop.CounterOf(singles[0]), shop.CounterOf(singles[1]))

	monday := shop.GroupSnapshot("monday", story.GroupLabels("db"))
	members, handle, handles := monday.Members(), monday.Handle(), monday.MemberHandles()
	require.Len(t, members, 2)
	require.Equal(t, []string{handle}, shop.StoredGroups())
	require.ElementsMatch(t, append(handles, singles...), shop.Stored())
	data, wal := shop.Clone(members["data"]), shop.Clone(members["wal"])
	require.Equal(t, "rows", data.Read())
	require.Equal(t, "log", wal.Read())
	require.Equal(t, data.Counter(), wal.Counter())
	require.Less(t, data.Counter(), shop.Claim("data").Counter())

	shop.Remove(monday.Object())
	shop.AwaitStoredGroups()
	shop.AwaitStored(singles...)
	shop.AwaitContents(0, handles...)
	story.Eventually(t, func(t require.TestingT) { require.Empty(t, shop.GroupContents(handle)) })
}
