//go:build peers

package operators

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

// leadingRows returns how many of the written rows a database has, and requires that they are the first ones, without a gap.
func leadingRows(t *testing.T, rows map[string]bool, written []string) int {
	t.Helper()
	count := slices.IndexFunc(written, func(id string) bool { return !rows[id] })
	if count < 0 {
		return len(written)
	}
	later := slices.IndexFunc(written[count:], func(id string) bool { return rows[id] })
	require.Negative(t, later, "the database lacks row %d, and has row %d", count, count+later)
	return count
}

// The stories share one cluster, as making it takes longer than any of them.
func TestACloudNativePGClusterComesBackWorking(t *testing.T) {
	shop := story.Namespace(t)
	began := time.Now()
	passed := func(what string) {
		t.Helper()
		t.Logf("%s: %s", what, time.Since(began).Round(time.Second))
		began = time.Now()
	}
	holdfast := func(args ...string) {
		t.Helper()
		output := shop.Try("", "holdfast", append(args, "--yes", "--timeout=3m")...)
		t.Log(output.Stderr + output.Stdout)
		require.Zero(t, output.Code)
	}
	db := newDatabase(shop)
	writer := startWriter(db)
	db.awaitWorking(writer)
	passed("The cluster is made")

	beforeBackup := len(writer.acknowledged())
	backup := shop.Backup()
	afterBackup := len(writer.acknowledged())
	groups, err := shop.Lab.Storage.Groups(shop.Name)
	require.NoError(t, err)
	require.Len(t, groups, 1)
	writer.awaitMore()
	shop.Delete()
	first := writer.acknowledged()
	passed("It is backed up and deleted")

	backup.Restore()
	inBackup := leadingRows(t, db.awaitWorking(writer), first)
	require.GreaterOrEqual(t, inBackup, beforeBackup)
	require.LessOrEqual(t, inBackup, afterBackup)
	t.Logf("The backup has %d of %d rows", inBackup, len(first))
	passed("velero restore create has brought it back")

	// sinceBackup is what the database must have now: the backup's rows, and all that it has acknowledged since its restore.
	sinceBackup := func() []string { return slices.Concat(first[:inBackup], writer.acknowledged()[len(first):]) }
	// The controller keeps the notes on the volumes up to date, such as which claim is the primary's.
	shop.StartRetainer(shop.ApplyShippedRBAC())
	shop.Must("holdfast", "protect", shop.Name, "--for", "7d")
	shop.Delete()
	passed("It is deleted again")
	written := sinceBackup()
	holdfast("recover", shop.Name)
	require.Equal(t, len(written), leadingRows(t, db.awaitWorking(writer), written))
	passed("holdfast recover has brought it back")

	// The Cluster outlives its claims here, and its operator adopts none a second time.
	shop.Must("kubectl", "delete", "pvc", "--namespace", shop.Name, "--all", "--wait=false")
	// The replica goes first, or it could be promoted while the primary still acknowledges rows.
	shop.Must("kubectl", "delete", "pods", "--namespace", shop.Name, "--selector=cnpg.io/instanceRole=replica", "--wait=false")
	shop.Must("kubectl", "delete", "pods", "--namespace", shop.Name, "--all")
	shop.Must("kubectl", "wait", "pvc", "--namespace", shop.Name, "--for=delete", "--all")
	written = sinceBackup()
	holdfast("recover", shop.Name)
	require.Equal(t, len(written), leadingRows(t, db.awaitWorking(writer), written))
	passed("holdfast recover has brought back its claims alone")

	// One claim is named. A replica that kept today's bytes could not follow, or would be promoted and undo the rollback.
	written = writer.acknowledged()
	holdfast("rollback", shop.Name, "db-1", "--from-backup", backup.Name)
	require.Equal(t, inBackup, leadingRows(t, db.awaitWorking(writer), written))
	// The name of a log file starts with its timeline, and each promotion begins another.
	require.Equal(t, []string{"1"}, db.query(t, "db-rw", "SELECT ltrim(left(pg_walfile_name(pg_current_wal_lsn()), 8), '0')"), "the operator has failed over")
	passed("holdfast rollback has taken it back")
}
