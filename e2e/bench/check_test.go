//go:build bench

package bench

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// BenchmarkCheck has the worst case: only the oldest backup has the claims' data, so each namespace needs them all.
// Velero cannot do this work.
func BenchmarkCheck(b *testing.B) {
	const count = 30
	cluster := story.NewCluster(b)
	velero := install(cluster, lab.VeleroOptions{})
	shops := newShops(velero, *namespaces, 1)
	var backups []*story.Backup
	for i := range count {
		backup, _ := backUpWith(velero, velerov1.BackupSpec{
			IncludedNamespaces: []string{"*"}, IncludedResources: []string{"namespaces", "persistentvolumeclaims", "configmaps"}, SnapshotVolumes: new(i == 0),
		})
		backups = append(backups, backup)
	}
	meter := cluster.NewMeter()
	fmt.Printf("\n%d namespaces and %d backups\n", len(shops), count)
	for _, command := range [][]string{{"check", "-A"}, {"report"}} {
		title := strings.Join(command, " ")
		var output story.Output
		took := timed(title, func() {
			output = cluster.Try("", "holdfast", append(command, meter.Flag, "--velero-namespace="+velero.Install.Namespace, fmt.Sprint("--max-backups=", count))...)
		})
		require.Less(b, output.Code, 2, output.Stderr)
		for _, shop := range shops {
			require.Contains(b, output.Stdout, shop.Name+" ")
		}
		used, most := meter.Take(), 0
		for _, backup := range backups {
			most = max(most, velero.Install.TakeDownloads(backup.Name))
		}
		show(title, series{took.Seconds()})
		showUsage(title, used)
		each := float64(used.Requests) / float64(len(shops))
		showValue("requests for each namespace", each, "", "at most 5", each <= 5)
		showValue("the most downloads of one backup", float64(most), "", "1", most == 1)
		lines := strings.Count(output.Stderr, "Reading backup ")
		showValue("lines of progress", float64(lines), "", "some", lines > 0)
	}
	show("floor: downloading all backups at once", series{timed("floor", func() {
		allAtOnce(count, func(i int) { download(backups[i]) })
	}).Seconds()})
}

// download asks Velero for a backup's address, and reads the tarball.
func download(backup *story.Backup) {
	velero := backup.Velero
	request := &velerov1.DownloadRequest{ObjectMeta: meta(velero, "floor-"+backup.Name)}
	request.Spec.Target = velerov1.DownloadTarget{Kind: velerov1.DownloadTargetKindBackupContents, Name: backup.Name}
	velero.Create(request)
	request = story.Await(velero.Cluster, request.Namespace, request.Name, func(now *velerov1.DownloadRequest) bool { return now.Status.DownloadURL != "" })
	answer, err := http.Get(request.Status.DownloadURL)
	require.NoError(velero.T, err)
	defer func() { _ = answer.Body.Close() }()
	_, err = io.Copy(io.Discard, answer.Body)
	require.NoError(velero.T, err)
}
