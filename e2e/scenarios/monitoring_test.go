package scenarios

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"

	"github.com/holdfast-dev/holdfast/e2e/alerts"
	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

const absent = -1

// awaitSeries waits until some metrics of a namespace have their values. A name may go on with more labels, as in `name,of="backup"`.
func awaitSeries(controller *story.Retainer, space *story.Space, want map[string]float64) {
	space.T.Helper()
	story.Eventually(space.T, func(t require.TestingT) {
		page, got := controller.Metrics(), map[string]float64{}
		for key := range want {
			name, labels, more := strings.Cut(key, ",")
			if more {
				labels = "," + labels
			}
			got[key] = absent
			series := fmt.Sprintf(`holdfast_namespace_%s{namespace=%q%s} `, name, space.Name, labels)
			if found := regexp.MustCompile(regexp.QuoteMeta(series) + `(\S+)`).FindStringSubmatch(page); found != nil {
				got[key], _ = strconv.ParseFloat(found[1], 64)
			}
		}
		require.Equal(t, want, got)
	})
}

type auditReport struct {
	Namespaces []struct{ Name, Grade, WholeBackup string }
}

func startOf(backup *story.Backup) float64 { return float64(backup.Status.StartTimestamp.Unix()) }

// Totals, alerts and -A are about a whole cluster, so this has one of its own.
func TestAPlatformTeamKnowsWhatIsProtected(t *testing.T) {
	t.Parallel()
	const lastWhole, without, gibibyte = "last_whole_backup_timestamp_seconds", "claims_without_backup", 1 << 30
	own := story.NewCluster(t)
	velero := own.NewVeleroIn("velero", lab.VeleroOptions{Prefix: story.Unique("monitored")})
	shop, wiki, bank := velero.NewNamespace(), velero.NewNamespace(), velero.NewNamespace()
	shop.NewClaim("orders").Write("monday")
	monday := checkAdvisesAndStillPasses(t, shop, wiki)

	own.Must("kubectl", "create", "serviceaccount", "holdfast", "--namespace=velero")
	own.Must("kubectl", "apply", "-f", story.InCheckout(t, "e2e/scenarios/testdata/released-controller-rbac.yaml"))
	released := own.StartRetainer(own.KubeconfigOf("velero", "holdfast"))
	released.AwaitMetric("holdfast_holds 1")
	released.AwaitMetric("holdfast_monitored_namespaces 0")
	released.AwaitLogged("list/watch namespaces, list/watch persistentvolumes")
	released.AwaitLogged("create/get downloadrequests")
	released.Kill()

	account := own.ApplyShippedRBAC()
	requireCanI(own, "velero:holdfast", "yes", "list nodes", "create downloadrequests.velero.io -n velero")
	downloadsBefore := downloadsOf(monday, velero)
	controller := own.StartRetainer(account, "--resync-interval=1s")
	awaitSeries(controller, shop, map[string]float64{lastWhole: startOf(monday), without: 0, "claims_outside_trash": 1, "held_snapshots": 1})
	awaitSeries(controller, wiki, map[string]float64{lastWhole: startOf(monday), "claims": 0})
	require.Equal(t, downloadsBefore+1, downloadsOf(monday, velero))

	t.Log("A backup fails for one namespace, which has a new claim")
	shop.NewClaim("uploads").Write("tuesday")
	quota := forbidSnapshots(shop)
	partial := shop.StartBackup("--include-namespaces=" + shop.Name + "," + wiki.Name).Await()
	require.Equal(t, velerov1.BackupPhasePartiallyFailed, partial.Status.Phase)
	shop.Remove(quota)
	awaitSeries(controller, wiki, map[string]float64{lastWhole: startOf(partial)})
	awaitSeries(controller, shop, map[string]float64{lastWhole: startOf(monday), without: 1, "bytes_without_backup": gibibyte})
	require.Equal(t, []int{downloadsBefore + 1, 1}, []int{downloadsOf(monday, velero), downloadsOf(partial, velero)})
	own.Must("kubectl", "annotate", "namespace", shop.Name, "holdfast.dev/max-age=1s")
	own.Must("kubectl", "annotate", "namespace", wiki.Name, "holdfast.dev/max-age=daily")
	require.Equal(t, map[string]string{"orders": "too-old " + monday.Name, "uploads": "lost"}, runCheck(shop, 1).statuses())

	t.Log("A protected namespace without a backup is deleted, and the last good backup is drilled")
	bank.NewClaim("ledger").Write("tuesday")
	protect(bank, "--for=2h")
	awaitSeries(controller, bank, map[string]float64{lastWhole: 0, without: 1, "claims_outside_trash": 0})
	bank.StartDelete()
	require.Equal(t, 1, shop.Try("", "holdfast", "drill", shop.Name, "--from-backup", monday.Name).Code, "it lacks the new claim")
	awaitSeries(controller, bank, map[string]float64{without: absent, "trash_bytes": gibibyte})
	awaitSeries(controller, shop, map[string]float64{`last_drill_result,of="backup",result="failed"`: 1})
	story.Eventually(t, func(t require.TestingT) { require.Contains(t, controller.Metrics(), `window="trash"`) })

	page := controller.Metrics()
	t.Run("the alerts fire on the real metrics", func(t *testing.T) {
		answers := map[string]float64{}
		firing := map[string]*story.Space{
			"HoldfastNoBackup": shop, "HoldfastBackupTooOld": shop, "HoldfastMaxAgeInvalid": wiki, "HoldfastOnlyCopyExpiring": bank, "HoldfastNamespaceDeleted": bank,
		}
		for name, condition := range alerts.Expressions(t) {
			count := fmt.Sprintf("count(%s) or vector(0)", condition)
			answers[count] = 0
			if space := firing[name]; space != nil {
				answers[count] = 1
				answers[fmt.Sprintf(`count((%s) and on (namespace) holdfast_namespace_trash_bytes{namespace=%q})`, condition, space.Name)] = 1
			}
		}
		alerts.RequireAnswers(t, page, time.Now(), answers)
	})
	t.Run("each of the dashboard's queries has data", func(t *testing.T) {
		queries := alerts.DashboardQueries(t)
		answers := map[string]float64{
			queries["PVCs without a backup A"]: 1, queries["Backups too old A"]: 1, queries["Drills not passed A"]: 1,
			queries["PVCs outside the trash A"]: 2, queries["Backups unreadable A"]: 0, queries["In the trash A"]: gibibyte,
		}
		for _, query := range queries {
			answers[fmt.Sprintf("count(%s) > bool 0", query)] = 1
		}
		alerts.RequireAnswers(t, page, time.Now(), answers)
	})

	t.Log("The report says the same, and downloads each backup once")
	downloadsBefore = downloadsOf(partial, velero)
	var graded []string
	for _, namespace := range decode[auditReport](t, shop.Must("holdfast", "report", "-o", "json")).Namespaces {
		graded = append(graded, strings.TrimSpace(namespace.Name+" "+namespace.Grade+" "+namespace.WholeBackup))
	}
	require.Equal(t, []string{
		shop.Name + " at-risk " + monday.Name, bank.Name + " at-risk", "default needs-attention", wiki.Name + " needs-attention " + partial.Name,
	}, graded)
	require.Equal(t, downloadsBefore+1, downloadsOf(partial, velero))
	html := shop.Must("holdfast", "report", shop.Name, "-o", "html")
	require.Contains(t, html, "No backup has the data of PVC uploads.")
	require.Contains(t, html, "<title>drill failed, ")
	require.NotContains(t, html, wiki.Name)

	t.Log("The runbook ends the alerts")
	bank.FollowRunbook("A window is about to destroy the only copy", "uploads", "ledger")
	awaitSeries(controller, bank, map[string]float64{`only_copy_deadline_timestamp_seconds,window="trash"`: absent, "trash_bytes": gibibyte})
	shop.FollowRunbook("The newest backup is too old", "data-db-0, wal-db-0", "orders")
	own.Must("kubectl", "annotate", "--overwrite", "namespace", shop.Name, "holdfast.dev/max-age=26h")
	shop.FollowRunbook("A namespace has no backup")
	awaitSeries(controller, shop, map[string]float64{lastWhole: startOf((&story.Backup{Velero: velero, Name: "by-hand"}).Await()), without: 0})
}
