package scenarios

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// These types spell out the CLI's JSON, which scripts rely on.
type (
	listedSnapshot struct {
		Namespace, Name, Handle, State string
		OfClaim                        bool
		Bytes                          int64
		BoundTo                        []string
		Holds                          []struct {
			ID, Backup string
			Missing    bool
		}
	}
	describedEntry struct {
		Kind, Namespace, Name, Cover, Reason, Handle string
		Held                                         bool
	}
	describedBackup struct{ Items []describedEntry }
)

func decode[T any](t testing.TB, text string) (decoded T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &decoded), text)
	return decoded
}

// listed returns the state of each of a namespace's handles.
func listed(space *story.Space) map[string]listedSnapshot {
	byHandle := map[string]listedSnapshot{}
	for _, item := range decode[struct{ Items []listedSnapshot }](space.T, space.Must("holdfast", "snapshots", "list", "-n", space.Name, "-o", "json")).Items {
		byHandle[item.Handle] = item
	}
	return byHandle
}

func describe(backup *story.Backup) describedBackup {
	velero := backup.Velero
	return decode[describedBackup](velero.T, velero.Try("", "holdfast", "describe", "backup", backup.Name, "--velero-namespace", velero.Install.Namespace, "-o", "json").Stdout)
}

func (d describedBackup) entry(name string) describedEntry {
	return d.Items[slices.IndexFunc(d.Items, func(entry describedEntry) bool { return entry.Name == name })]
}

// removeHeldContents takes away a cut's own content, and the anchor that may have its hold by now.
func removeHeldContents(shop *story.Space, cut string) {
	shop.T.Helper()
	held := slices.DeleteFunc(shop.Contents(cut), func(content snapshotv1.VolumeSnapshotContent) bool {
		return content.Annotations["holdfast.dev/role"] == "working"
	})
	require.NotEmpty(shop.T, held)
	for i := range held {
		shop.Remove(&held[i])
	}
}

func TestListAndDescribeFollowAHandle(t *testing.T) {
	t.Parallel()
	shop, nightly := shopWithHistory(story.SharedVelero(t))
	shop.NewClaim("unbound", story.Class("no-such-class"))
	require.Equal(t, listedSnapshot{
		Namespace: shop.Name, Name: "nightly", Handle: nightly, State: "bound", Bytes: 1 << 30, BoundTo: []string{shop.Name + "/nightly"}, Holds: listed(shop)[nightly].Holds[:0],
	}, listed(shop)[nightly])

	backup := shop.Backup()
	description := describe(backup)
	cut := description.entry("orders").Handle
	require.ElementsMatch(t, []string{cut, nightly}, shop.Stored())
	require.Equal(t, []describedEntry{
		{Kind: "PersistentVolumeClaim", Namespace: shop.Name, Name: "orders", Cover: "holdfast", Handle: cut, Held: true},
		{Kind: "PersistentVolumeClaim", Namespace: shop.Name, Name: "unbound", Cover: "unbound"},
		{Kind: "VolumeSnapshot", Namespace: shop.Name, Name: "nightly", Cover: "holdfast", Handle: nightly, Held: true},
	}, description.Items)
	table := shop.Must("holdfast", "snapshots", "list", "-n", shop.Name)
	require.Regexp(t, shop.Name+` +claim/orders +1Gi +\w+ +Delete +`+cut+" +held by velero/"+backup.Name, table)
	require.Regexp(t, "nightly .* bound; held by velero/"+backup.Name, table)

	removeHeldContents(shop, cut)
	unheld := shop.Try("", "holdfast", "describe", "backup", backup.Name)
	require.Equal(t, 1, unheld.Code)
	require.Regexp(t, "orders +holdfast +"+cut+" +no", unheld.Stdout)
}

func TestRebindRescuesANamespaceWithoutABackup(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	shop.NewClaim("orders")
	for _, day := range []string{"monday", "tuesday"} {
		shop.Claim("orders").Write(day)
		shop.Snapshot(day, "orders", story.Class("lab-retain"))
	}
	old := shop.Content("monday")
	shop.Delete()
	require.Equal(t, "dangling", listed(shop)[*old.Status.SnapshotHandle].State)
	rebind := []string{"snapshots", "rebind", "--namespace", shop.Name}

	require.Regexp(t, "monday .* create the VolumeSnapshot", shop.Must("holdfast", append(rebind, "--dry-run")...))
	declined := shop.Try("n\n", "holdfast", rebind...)
	require.Equal(t, 2, declined.Code)
	require.Contains(t, declined.Stderr, "create the VolumeSnapshot")
	require.Nil(t, story.Find[corev1.Namespace](shop.Cluster, "", shop.Name), "nothing changes without consent")
	require.Equal(t, 2, shop.Try("", "holdfast", append(rebind, "--yes", "sunday")...).Code)

	require.Zero(t, shop.Try("y\n", "holdfast", append(rebind, "monday")...).Code)
	require.Equal(t, []string{"monday"}, shop.Snapshots())
	require.Equal(t, "monday", shop.Clone("monday").Read())
	require.Equal(t, old.Spec, story.Get[snapshotv1.VolumeSnapshotContent](shop.Cluster, "", old.Name).Spec, "the old content is not edited into service")

	shop.NewClaim("new").Write("a stranger")
	shop.Snapshot("tuesday", "new")
	taken := shop.Try("", "holdfast", append(rebind, "--yes")...)
	require.Equal(t, 1, taken.Code)
	require.Regexp(t, "tuesday .* the name is taken", taken.Stdout)

	twin := shop.Velero.Space(story.Unique("twin"))
	shop.Must("holdfast", append(rebind, "--yes", "--to-namespace", twin.Name, "--with-claims", "--storage-class=lab")...)
	require.Equal(t, "monday", twin.Claim("monday").Read())
	require.Equal(t, "tuesday", twin.Claim("tuesday").Read())
}

func TestAMissingBackupReleasesNothingUntilAPersonSaysSo(t *testing.T) {
	t.Parallel()
	cluster := story.Shared(t)
	shop, nightly := shopWithHistory(cluster.NewVelero(lab.VeleroOptions{}))
	backup := shop.Backup()
	release := []string{"snapshots", "release", "-n", shop.Name, "--backup", backup.Name, "--yes"}
	refused := cluster.Try("", "holdfast", append(release, "--destroy")...)
	require.Equal(t, 2, refused.Code)
	require.Contains(t, refused.Stderr, "still exists")

	shop.Velero.Install.Server.Kill()
	cluster.Remove(backup.Object())
	require.Equal(t, "orphaned", listed(shop)[nightly].State)
	require.Contains(t, cluster.Must("holdfast", "snapshots", "list", "-n", shop.Name), "held by missing backup")
	require.Contains(t, cluster.Must("holdfast", "snapshots", "release", "-n", shop.Name, "--destroy", "--yes"), "Nothing to release")
	cluster.Must("holdfast", append(release, "--destroy", "--dry-run")...)
	require.Equal(t, "orphaned", listed(shop)[nightly].State)

	require.Contains(t, cluster.Must("holdfast", release...), "left as it is without --destroy")
	require.Equal(t, snapshotv1.VolumeSnapshotContentDelete, shop.Content("nightly").Spec.DeletionPolicy)
	story.Namespace(t).Backup().Delete()
	require.Len(t, shop.Stored(), 2, "no later settling destroys what --destroy did not")

	cluster.Must("holdfast", append(release, "--destroy")...)
	require.Equal(t, []string{nightly}, shop.Stored())
}

func TestTheCLICompletesAndRefusesBadInput(t *testing.T) {
	t.Parallel()
	cluster := story.Shared(t)
	require.Contains(t, cluster.Must("holdfast", "completion", "bash"), "__start_holdfast")
	require.Contains(t, cluster.Must("holdfast", "__complete", "snapshots", "rebind", "--namespace", ""), "kube-system")
	for args, complaint := range map[string]string{
		"snapshots lst":                              `unknown command "lst"`,
		"snapshots list -o yaml":                     "the formats are table and json",
		"snapshots list --context=nowhere":           `"nowhere" does not exist`,
		"snapshots rebind":                           "pass the deleted namespace with --namespace",
		"snapshots rebind -n a --to-namespace=No_No": "is no namespace name",
		"snapshots release --backup=never":           `no snapshot is held by a backup named "never"`,
		"describe backup never":                      `has no Backup "never"`,
	} {
		output := cluster.Try("", "holdfast", strings.Fields(args)...)
		require.Equal(t, 2, output.Code, args)
		require.Contains(t, output.Stderr, complaint)
	}
}
