package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

type checkReport struct {
	Items                    []checkItem
	Findings, Advice         []struct{ Reason, Message string }
	Commands, Recover, Notes []string
}

type checkItem struct {
	Namespace, Name, Status, Backup, Reason, Cost, Volume string
	Held, Replacement                                     bool
}

func (r checkReport) item(name string) checkItem {
	for _, item := range r.Items {
		if item.Name == name {
			return item
		}
	}
	return checkItem{}
}

func (r checkReport) message(reason string) string {
	for _, finding := range r.Findings {
		if finding.Reason == reason {
			return finding.Message
		}
	}
	return ""
}

func runCheck(shop *story.Space, wantCode int, flags ...string) checkReport {
	shop.T.Helper()
	output := shop.Try("", "holdfast", append([]string{"check", shop.Name, "-o", "json", "--velero-namespace", shop.Velero.Install.Namespace}, flags...)...)
	require.Equal(shop.T, wantCode, output.Code, output.Stdout+output.Stderr)
	return decode[checkReport](shop.T, output.Stdout)
}

func (r checkReport) statuses() map[string]string {
	statuses := map[string]string{}
	for _, item := range r.Items {
		statuses[item.Name] = strings.TrimSpace(item.Status + " " + item.Backup)
	}
	return statuses
}

func (r checkReport) reasons() (reasons []string) {
	for _, finding := range r.Findings {
		reasons = append(reasons, finding.Reason)
	}
	return reasons
}

func TestCheckSaysWhatWouldBeLost(t *testing.T) {
	t.Parallel()
	shop, _ := shopWithHistory(story.Shared(t).NewVelero(lab.VeleroOptions{}))
	shop.NewClaim("cache", excluded).Volume()
	shop.NewClaim("replaced").Volume()
	report := runCheck(shop, 1)
	require.Equal(t, map[string]string{"orders": "lost", "nightly": "lost", "replaced": "lost", "cache": "excluded"}, report.statuses())
	require.Equal(t, []string{"NoBackup"}, report.reasons())

	whole := shop.Backup()
	require.Equal(t, "safe "+whole.Name, runCheck(shop, 0, "--max-age=1d").statuses()["orders"])
	require.Equal(t, "too-old "+whole.Name, runCheck(shop, 1, "--max-age=1ms").statuses()["orders"])

	shop.Remove(shop.Claim("replaced").Object())
	shop.NewClaim("replaced").Volume()
	partial := shop.Backup("--snapshot-volumes=false")
	require.Equal(t, map[string]string{"orders": "safe " + whole.Name, "nightly": "safe " + partial.Name, "replaced": "lost", "cache": "excluded"}, runCheck(shop, 1).statuses())
	require.Regexp(t, shop.Name+" +PersistentVolumeClaim +replaced +replacement", shop.Try("", "holdfast", "check", shop.Name, "--velero-namespace", shop.Velero.Install.Namespace).Stdout)

	shop.Faults(csidriver.Faults{NotReady: true})
	neverReady := shop.StartBackup("--item-operation-timeout=3s").Await()
	shop.Faults(csidriver.Faults{})
	require.Contains(t, describe(neverReady).entry("orders").Reason, "storage did not make it ready")
	require.Equal(t, "safe "+whole.Name, runCheck(shop, 1).statuses()["orders"], "a cut that never turned ready is no backup")

	shop.Backup("--include-resources=configmaps,serviceaccounts")
	kept := shop.Snapshot("kept", "orders", story.Class("lab-retain"))
	shop.Delete()
	gone := runCheck(shop, 1)
	require.Equal(t, []string{"NewestBackupIncomplete"}, gone.reasons())
	require.Equal(t, []string{
		fmt.Sprintf("velero restore create --from-backup %s --include-namespaces %s --namespace %s", whole.Name, shop.Name, shop.Velero.Install.Namespace),
		"holdfast snapshots rebind --namespace " + shop.Name + " kept",
	}, gone.Commands)
	shop.Must("velero", append(strings.Fields(gone.Commands[0])[1:], "--wait")...)
	shop.Must("holdfast", append(strings.Fields(gone.Commands[1])[1:], "--yes")...)
	require.Equal(t, kept, *shop.Content("kept").Status.SnapshotHandle)
	require.Equal(t, "safe "+whole.Name, runCheck(shop, 1).statuses()["orders"], "a restored claim is still in the backup that it came from")
	requireHistory(shop)

	removeHeldContents(shop, describe(whole).entry("orders").Handle)
	require.Equal(t, "not-held "+whole.Name, runCheck(shop, 1).statuses()["orders"])
}

func TestCheckNamesWhatWouldSpoilARecovery(t *testing.T) {
	t.Parallel()
	shop := story.Shared(t).NewVelero(lab.VeleroOptions{WithoutPlugin: true}).NewNamespace()
	shop.Apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {csi: {driver: other.example.com, volumeHandle: x}, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], persistentVolumeReclaimPolicy: Delete, claimRef: {namespace: %[1]s, name: exotic}}}`, shop.Name)
	shop.NewClaim("exotic", story.Class(""), story.Spec(func(spec *corev1.PersistentVolumeClaimSpec) { spec.VolumeName = shop.Name })).Volume()
	shop.NewClaim("data-db-0", story.Annotations(map[string]string{
		"statefulset.kube-volume-cleaner.io/managed-by": "db", "pvc.kube-volume-cleaner.io/delete-after": "2100-01-01T00:00:00Z", "kube-volume-cleaner.io/controller-id": "nobody",
	})).Volume()
	forbidSnapshots(shop)
	collectGarbage(shop)
	newDisk(shop, "disk", "Succeeded")
	guarded(shop, "blocker", "noobaa.io/finalizer")
	backup := shop.Backup()
	require.Subset(t, runCheck(shop, 1).reasons(), []string{"PluginMissing", "WindowRunning", "NoSnapshotClass", "QuotaFull", "StaleFinalizer", "DataVolumeCollected"})

	shop.DeleteUntilStuck()
	shop.Backup()
	terminating := runCheck(shop, 1)
	require.Subset(t, terminating.reasons(), []string{"EmptyBackup", "Terminating"})
	require.Contains(t, terminating.Commands[0], "--from-backup "+backup.Name)

	require.Equal(t, 2, shop.Try("", "holdfast", "check", shop.Name, "--velero-namespace=nowhere").Code)
}
