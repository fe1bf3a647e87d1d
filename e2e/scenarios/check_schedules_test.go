package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

type adviceReport struct {
	Advice, Findings []struct{ Reason, Namespace, Message string }
	Namespaces       []struct {
		Name, Backup string
		Schedules    []string
	}
}

func (r adviceReport) adviceFor(namespace string) map[string]string {
	advice := map[string]string{}
	for _, one := range r.Advice {
		if one.Namespace == namespace {
			advice[one.Reason] = one.Message
		}
	}
	return advice
}

func downloadsOf(backup *story.Backup, velero *story.Velero) (count int) {
	var requests velerov1.DownloadRequestList
	velero.Space(velero.Install.Namespace).List(&requests)
	for _, request := range requests.Items {
		if request.Spec.Target == (velerov1.DownloadTarget{Kind: velerov1.DownloadTargetKindBackupContents, Name: backup.Name}) {
			count++
		}
	}
	return count
}

// checkAdvisesAndStillPasses needs a cluster that has nothing else, and leaves a backup of shop and wiki.
func checkAdvisesAndStillPasses(t *testing.T, shop, wiki *story.Space) *story.Backup {
	velero := shop.Velero
	checkAll := func(wantCode int) adviceReport {
		output := shop.Try("", "holdfast", "check", "-A", "-o", "json", "--velero-namespace", velero.Install.Namespace)
		require.Equal(t, wantCode, output.Code, output.Stdout+output.Stderr)
		return decode[adviceReport](t, output.Stdout)
	}
	backup := shop.Backup("--include-namespaces=" + shop.Name + "," + wiki.Name)
	report := checkAll(0)
	require.Equal(t, 1, downloadsOf(backup, velero))
	require.Contains(t, report.adviceFor("default"), "NoBackup")
	require.Empty(t, report.adviceFor("kube-system"))
	require.NotContains(t, report.adviceFor(wiki.Name), "NoBackup")
	require.Contains(t, report.adviceFor(wiki.Name), "NoSchedule")

	_, command, _ := strings.Cut(report.adviceFor(shop.Name)["NoSchedule"], "Run: velero ")
	shop.Must("velero", append(strings.Fields(command), "--skip-immediately=true", "--schedule=@every 24h")...)
	require.Empty(t, checkAll(0).adviceFor(shop.Name))
	velero.CLI("schedule", "pause", shop.Name)
	text := shop.Must("holdfast", "check", "-A", "--velero-namespace", velero.Install.Namespace)
	require.Contains(t, text, "Advice: no running Schedule covers namespace "+shop.Name+": Schedule "+shop.Name+" is paused")
	require.Regexp(t, wiki.Name+" +0 +"+backup.Name, text)
	t.Log(text)

	// One scan of the cluster finds what a scan of the namespace does.
	blocker := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: shop.Name, Name: "blocker", Finalizers: []string{"noobaa.io/finalizer"}}}
	shop.Create(blocker)
	findings := checkAll(1).Findings
	require.Len(t, findings, 1)
	require.Equal(t, runCheck(shop, 1).message("StaleFinalizer"), findings[0].Message)
	shop.Patch(blocker, `{"metadata":{"finalizers":null}}`)

	require.Regexp(t, backup.Name+` +1 +1Gi +1Gi\n\nTotal: 1 snapshot\(s\), 1Gi`, shop.Must("holdfast", "snapshots", "list", "--sum-by=backup"))
	return backup
}
