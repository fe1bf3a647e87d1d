package scenarios

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// runProposed runs the commands that check printed, as a person who agrees to their plans would.
func runProposed(shop *story.Space, commands []string) {
	shop.T.Helper()
	require.NotEmpty(shop.T, commands)
	for _, command := range commands {
		words := strings.Fields(command)
		shop.Must(words[0], append(words[1:], map[string]string{"holdfast": "--yes", "velero": "--wait"}[words[0]])...)
	}
}

func TestABackupOfBlankClaimsNeverHidesTheEarlierOnes(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	shop.NewClaim("orders").Write("monday")
	good := shop.Backup()
	shop.Delete()

	shop.Make()
	shop.NewClaim("orders").Write("blank")
	replaced := runCheck(shop, 1)
	require.True(t, replaced.item("orders").Replacement)
	require.Contains(t, replaced.message("Replacement"), "backup "+good.Name)
	require.Equal(t, []string{"holdfast recover " + shop.Name}, replaced.Recover)

	shop.Backup()
	require.Contains(t, runCheck(shop, 1).message("Replacement"), "backup "+good.Name)

	shop.Delete()
	gone := runCheck(shop, 1)
	require.Equal(t, "safe "+good.Name, gone.statuses()["orders"])
	runProposed(shop, gone.Commands)
	require.Equal(t, "monday", shop.Claim("orders").Read())
	runCheck(shop, 0)
}

func TestCheckOffersTheNewestBytesAndTheFullerBackup(t *testing.T) {
	t.Parallel()
	shop := story.Shared(t).NewVelero(lab.VeleroOptions{}).NewNamespace()
	shop.NewClaim("orders").Write("monday")
	shop.NewClaim("uploads").Write("monday")
	ledger := shop.NewClaim("ledger", story.Class("lab-retain")).Write("monday")
	shop.Create(&corev1.Secret{ObjectMeta: shop.Meta("password")})
	full := shop.Backup()
	shop.Claim("orders").Write("tuesday")
	narrow := shop.Backup("--include-resources=pvc,pv")
	retained := ledger.Write("wednesday").Volume().Name

	pod := shop.Pod("web", "orders", "uploads")
	shop.Create(pod)
	live := runCheck(shop, 0)
	require.Contains(t, fmt.Sprint(live.Advice), "SeparateInstants pod "+shop.Name+"/web has neither a volume group nor a pre-backup hook")
	shop.Remove(pod)
	require.Equal(t, "recent-writes", live.item("orders").Cost)
	require.Equal(t, "nothing", live.item("ledger").Cost)

	shop.Remove(shop.Claim("uploads").Object())
	lostOne := runCheck(shop, 0)
	require.Equal(t, "deleted "+narrow.Name, lostOne.statuses()["uploads"])
	require.Contains(t, lostOne.item("uploads").Reason, "holdfast recover "+shop.Name+" uploads")

	shop.Delete()
	everywhere := shop.Try("", "holdfast", "check", "-A", "--velero-namespace", shop.Velero.Install.Namespace)
	require.Regexp(t, shop.Name+" +PersistentVolumeClaim +orders +deleted", everywhere.Stdout, everywhere.Stderr)
	require.Contains(t, everywhere.Stdout, "holdfast recover "+shop.Name+" ")

	gone := runCheck(shop, 0)
	require.Equal(t, retained, gone.item("ledger").Volume)
	require.Contains(t, strings.Join(gone.Notes, " "), "the older "+full.Name+" gives them")
	runProposed(shop, gone.Commands)
	require.Equal(t, "wednesday", shop.Claim("ledger").Read())
	require.Equal(t, "tuesday", shop.Claim("orders").Read())
	require.Equal(t, "monday", shop.Claim("uploads").Read())
	require.NotNil(t, story.Find[corev1.Secret](shop.Cluster, shop.Name, "password"))

	typo := runCheck(shop.Velero.Space(shop.Name+"x"), 1)
	require.Contains(t, typo.message("NoBackup"), "nothing is known of a namespace "+shop.Name+"x")
	require.Empty(t, typo.Commands)
}
