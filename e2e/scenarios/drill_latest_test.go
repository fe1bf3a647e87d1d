package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

type keptResult struct {
	Outcome, Reason, Backup string
	MechanismOnly           bool
	RecoverySeconds         float64
}

// keptResults reads them as the manual says.
func keptResults(velero *story.Velero, namespace string) []keptResult {
	velero.T.Helper()
	text := velero.Must("kubectl", "-n", velero.Install.Namespace, "get", "configmaps", "-l", "holdfast.dev/drill-results="+namespace, "-o", `jsonpath={.items[*].data.results\.json}`)
	return decode[struct{ Results []keptResult }](velero.T, text).Results
}

func TestOneDrillOfManyNamespacesProvesWhatARecoveryWouldUse(t *testing.T) {
	t.Parallel()
	site := newDrillSite(t, lab.VeleroOptions{})
	velero, shop, team := site.Velero, site.Space, story.Unique("team")
	stale, grown, bare, empty := velero.NewNamespace(), velero.NewNamespace(), velero.NewNamespace(), velero.NewNamespace()
	site.Must("kubectl", "label", "namespaces", shop.Name, stale.Name, grown.Name, bare.Name, empty.Name, "team="+team)
	site.Must("kubectl", "annotate", "namespace", stale.Name, "holdfast.dev/max-age=1s")
	for _, space := range []*story.Space{stale, grown, bare} {
		space.NewClaim("orders").Write("monday")
	}
	shop.NewClaim("ledger").Write("monday")
	shop.NewClaim("cache", story.Labels(map[string]string{velerov1.ExcludeFromBackupLabel: "true"})).Write("pages")
	shop.Must("kubectl", "-n", shop.Name, "create", "secret", "generic", "password")
	nightly := shop.Backup("--include-namespaces", shop.Name+","+stale.Name+","+grown.Name)
	grown.NewClaim("invoices").Write("tuesday")
	shop.Claim("ledger").Write("tuesday")
	hourly := shop.Backup("--include-resources=persistentvolumeclaims,persistentvolumes,volumesnapshots")
	useless := shop.Backup("--snapshot-volumes=false")
	stored, versions := shop.Stored(), map[*story.Backup]string{}
	for _, backup := range []*story.Backup{nightly, hourly, useless} {
		versions[backup] = backup.Object().ResourceVersion
	}

	output := site.Try("", "holdfast", "drill", "--selector=team="+team, "--from-latest", "--max-age=1h", "-o", "json", "--velero-namespace", velero.Install.Namespace)
	require.Equal(t, 1, output.Code, output.Stdout+output.Stderr)
	require.Contains(t, output.Stderr, "3 of 4 drills failed")
	type report struct {
		drillReport
		Namespace, Reason string
		OtherBackups      []string
		Checks            []struct{ Claim, Backup string }
	}
	summary := decode[struct {
		Drills  []report
		Skipped []struct{ Namespace string }
	}](t, output.Stdout)
	of, verdicts := map[string]report{}, map[string]string{}
	for _, one := range summary.Drills {
		of[one.Namespace], verdicts[one.Namespace] = one, one.Result+" "+one.Reason
	}
	require.Equal(t, map[string]string{shop.Name: "passed ", stale.Name: "failed BackupTooOld", grown.Name: "failed ClaimsMissing", bare.Name: "failed NoBackup"}, verdicts, output.Stdout)
	require.Equal(t, []struct{ Namespace string }{{empty.Name}}, summary.Skipped)
	require.Contains(t, of[grown.Name].problems(), "claim "+grown.Name+"/invoices has data that backup "+nightly.Name+" lacks: it was made after the backup")
	require.Positive(t, of[stale.Name].RecoverySeconds, "a backup that is too old is still tried")
	require.Equal(t, []struct{ Claim, Backup string }{{"ledger", hourly.Name}, {"orders", hourly.Name}}, of[shop.Name].Checks)
	require.Equal(t, []string{nightly.Name}, of[shop.Name].OtherBackups, "it has the other objects")
	site.requireNothingLeft(stored)

	// The results outlive the namespace, the backups are as they were, and a recovery uses those that the drill did.
	shop.Delete()
	require.Equal(t, []keptResult{{Outcome: "passed", Backup: hourly.Name, RecoverySeconds: of[shop.Name].RecoverySeconds}}, keptResults(velero, shop.Name))
	require.Equal(t, []keptResult{{Outcome: "failed", Reason: "NoBackup"}}, keptResults(velero, bare.Name))
	for backup, version := range versions {
		require.Equal(t, version, backup.Object().ResourceVersion)
	}
	recovered := site.Try("", "holdfast", "recover", shop.Name, "--yes", "--velero-namespace", velero.Install.Namespace)
	require.Zero(t, recovered.Code, recovered.Stderr)
	require.Contains(t, recovered.Stderr, "the older "+nightly.Name+" gives them")
	require.Regexp(t, "ledger .*backup "+hourly.Name, recovered.Stdout)
	require.Equal(t, "tuesday", shop.Claim("ledger").Read())
	requireHistory(shop)
}
