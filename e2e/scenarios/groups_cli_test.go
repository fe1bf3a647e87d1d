package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func TestTheCommandsKnowGroups(t *testing.T) {
	t.Parallel()
	shop := withGroupedClaims(story.Shared(t).NewVelero(lab.VeleroOptions{}).NewNamespace(), "monday")
	ofVelero := "--velero-namespace=" + veleroNamespaceOf(shop)
	monday := shop.GroupSnapshot("monday", story.GroupLabels("db"))
	member := monday.Members()["data"]
	require.Equal(t, "lost", runCheck(shop, 1).item(member).Status)
	writeAll(shop, "tuesday", "data", "wal")
	backup := shop.Backup()
	writeAll(shop, "wednesday", "data", "wal")
	groups, members := shop.StoredGroups(), shop.Stored()

	listed := shop.Must("holdfast", "snapshots", "list", "-n", shop.Name)
	require.Regexp(t, `group/monday +2Gi .* `+monday.Handle()+` +bound; held by `+veleroNamespaceOf(shop)+"/"+backup.Name, listed)
	require.Regexp(t, `group/data\+wal +2Gi `, listed)
	require.Regexp(t, `claim/wal .* in group group-`, listed)
	require.Contains(t, listed, "Total: 4 snapshot(s), 4Gi")
	require.Regexp(t, member+` .* yes +in VolumeGroupSnapshot monday`, shop.Must("holdfast", "describe", "backup", backup.Name, ofVelero))
	require.Regexp(t, `group-snapshot +monday +data, wal`, shop.Must("holdfast", "points", shop.Name, ofVelero))
	require.Equal(t, "safe", runCheck(shop, 0).item(member).Status)

	drilled := shop.Try("", "holdfast", "drill", shop.Name, "--from-backup", backup.Name, ofVelero)
	require.Zero(t, drilled.Code, drilled.Stdout+drilled.Stderr)
	require.Contains(t, drilled.Stdout, "2 claim(s) and 2 snapshot(s), with 2 group(s),")
	require.Len(t, shop.GroupContents(groups...), 2, "the drill leaves no content")

	// No pod mounts both, so only the group brings wal along.
	rollsBack(shop, 0, "data", "--from-backup", backup.Name)
	require.Equal(t, "tuesday wal", shop.Claim("wal").Read())
	require.Empty(t, rollsBack(shop, 0, "--from-snapshot", "monday").Problems)
	require.Equal(t, "data of monday", shop.Claim("data").Read())
	require.Equal(t, "wal of monday", shop.Claim("wal").Read())

	handle := monday.Handle()
	shop.Delete()
	shop.Must("holdfast", "recover", shop.Name, "--from-backup", backup.Name, "--yes", ofVelero)
	require.Equal(t, "tuesday data", shop.Claim("data").Read())
	require.Equal(t, handle, monday.Handle())

	shop.Delete()
	// A running Velero would sync the Backup back from its bucket.
	shop.Velero.Install.Server.Kill()
	shop.Remove(backup.Object())
	release := []string{"snapshots", "release", "-n", shop.Name, "--backup", backup.Name, "--yes"}
	require.Regexp(t, `claim/wal .* left as it is without --destroy`, shop.Must("holdfast", release...))
	require.ElementsMatch(t, members, shop.Stored())
	shop.Must("holdfast", append(release, "--destroy")...)
	awaitGroupsGone(shop, groups, members)
}
