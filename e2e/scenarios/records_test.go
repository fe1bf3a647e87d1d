package scenarios

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func archivedRecord(t *testing.T, claim *unstructured.Unstructured) string {
	conditions, _, _ := unstructured.NestedSlice(claim.Object, "status", "conditions")
	require.Len(t, conditions, 1)
	condition, _ := conditions[0].(map[string]any)
	message, _ := condition["message"].(string)
	require.Contains(t, message, `"version":1`)
	return message
}

func TestAForgedRecordBindsNothing(t *testing.T) {
	t.Parallel()
	cluster := story.Shared(t)
	victim, _ := shopWithHistory(story.SharedVelero(t))
	loot := victim.Backup()
	record := archivedRecord(t, loot.Archived("persistentvolumeclaims", "orders"))
	carrier := loot.Archived("configmaps", "kube-root-ca.crt")
	stolen := victim.Stored()

	stock := cluster.NewVelero(lab.VeleroOptions{WithoutPlugin: true})
	tenant := stock.NewNamespace()
	tenant.NewClaim("orders").Write("the tenant's own")
	// The forger even guesses the name of the coming backup.
	forged, claim := strings.ReplaceAll(record, loot.Name, "backup-guessed"), tenant.Claim("orders").Object()
	claim.Status.Conditions = []corev1.PersistentVolumeClaimCondition{{Type: "holdfast.dev/record", Status: "True", Message: forged}}
	require.NoError(t, cluster.Client.Status().Update(t.Context(), claim))
	tenant.Patch(claim, fmt.Sprintf(`{"metadata":{"annotations":{"holdfast.dev/record":%q}}}`, forged))
	tenant.Patch(&corev1.ConfigMap{ObjectMeta: tenant.Meta("kube-root-ca.crt")},
		fmt.Sprintf(`{"holdfast.dev/records":%[1]q,"metadata":{"annotations":{"holdfast.dev/records":%[1]q,"holdfast.dev/carrier":"x"}}}`, carrier.Object["holdfast.dev/records"]))
	tenant.Apply(`{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: {namespace: %s, name: nightly}, spec: {source: {volumeSnapshotContentName: %s}}}`,
		tenant.Name, victim.Content("nightly").Name)

	stock.CLI("backup", "create", "backup-guessed", "--include-namespaces", tenant.Name)
	before := (&story.Backup{Velero: stock, Name: "backup-guessed"}).Await().Clean()
	require.Equal(t, forged, archivedRecord(t, before.Archived("persistentvolumeclaims", "orders")))
	installed := cluster.NewVelero(lab.VeleroOptions{Prefix: stock.Install.Options.Prefix})
	before = installed.Synced(before)
	twin := before.RestoreBeside(tenant)
	require.Empty(t, twin.Claim("orders").Read())
	require.Empty(t, twin.Snapshots())

	after := installed.Space(tenant.Name).StartBackup().Await()
	twin = after.RestoreBeside(tenant)
	require.Equal(t, "the tenant's own", twin.Claim("orders").Read())
	require.NotContains(t, twin.Snapshots(), "nightly")

	before.Delete()
	after.Delete()
	require.ElementsMatch(t, stolen, victim.Stored())
	// No content but the victim's names its handles.
	cluster.AwaitContents(2, stolen...)
	requireHistory(loot.RestoreBeside(victim))
}

func TestATenantCannotKeepTheCarrierOut(t *testing.T) {
	t.Parallel()
	shop, _ := shopWithHistory(story.SharedVelero(t))
	shop.Patch(&corev1.ConfigMap{ObjectMeta: shop.Meta("kube-root-ca.crt")},
		`{"metadata":{"labels":{"velero.io/exclude-from-backup":"true"},"annotations":{"velero.io/skip-from-backup":"true"}}}`)
	requireHistory(shop.Backup().RestoreBeside(shop))
}

func TestAnUnreadableRecordFailsTheRestoreByName(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ from, to, complaint string }{
		"damaged": {`"payload":`, `"pay load":`, "its record is damaged"},
		"newer":   {`"version":1`, `"version":2`, "its record is newer than this Holdfast: it has format 2"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			shop, _ := shopWithHistory(story.SharedVelero(t))
			shop.NewClaim("sound").Write("fine")
			backup := shop.Backup()
			backup.Tamper("persistentvolumeclaims", "orders", func(claim *unstructured.Unstructured) {
				condition := map[string]any{"type": "holdfast.dev/record", "status": "True", "message": strings.Replace(archivedRecord(t, claim), c.from, c.to, 1)}
				require.NoError(t, unstructured.SetNestedSlice(claim.Object, []any{condition}, "status", "conditions"))
			})
			backup.Tamper("configmaps", "kube-root-ca.crt", func(carrier *unstructured.Unstructured) {
				carrier.Object["holdfast.dev/records"] = strings.Replace(fmt.Sprint(carrier.Object["holdfast.dev/records"]), c.from, c.to, 1)
			})
			shop.Delete()

			description := backup.FailToRestore()
			require.Contains(t, description, shop.Name+"/orders did not get its data back: "+c.complaint)
			require.Contains(t, description, "The VolumeSnapshots of namespace "+shop.Name+", on ConfigMap kube-root-ca.crt, were not restored: "+c.complaint)
			require.Equal(t, "holdfast-no-data", shop.Claim("orders").Object().Spec.VolumeName)
			require.Equal(t, "fine", shop.Claim("sound").Read())
		})
	}
}

func TestRecordsPastTheLimitAreNamedAndTheRestComeBack(t *testing.T) {
	t.Parallel()
	shop, _ := shopWithHistory(story.SharedVelero(t))
	for i := range 9 {
		noise := make([]byte, 190_000)
		_, _ = rand.Read(noise)
		shop.Snapshot("bloated-"+strconv.Itoa(i), "orders", story.Annotations(map[string]string{"noise": base64.StdEncoding.EncodeToString(noise)}))
	}
	backup := shop.StartBackup().Await()
	require.Equal(t, velerov1.BackupPhasePartiallyFailed, backup.Status.Phase)
	require.Regexp(t, "/bloated-. is not in this backup: .* 2 MiB compressed", backup.Describe())
	requireHistory(backup.RestoreBeside(shop))
}
