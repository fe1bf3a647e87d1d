package scenarios

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func tryToDescribe(backup *story.Backup) story.Output {
	return backup.Velero.Try("", "holdfast", "describe", "backup", backup.Name, "--velero-namespace", backup.Velero.Install.Namespace)
}

func TestAClaimThatIsDeletedUnderItsPodIsNamedByEveryVerdict(t *testing.T) {
	t.Parallel()
	site := newDrillSite(t, lab.VeleroOptions{})
	shop := site.Space
	shop.NewClaim("ledger").Write("sums")
	pod := shop.Pod("database", "orders")
	pod.Spec.NodeName = shop.NodeThatExecutes(nil)
	shop.Create(pod)
	whole := shop.Backup()
	require.NoError(t, shop.Client.Delete(t.Context(), shop.Claim("orders").Object()))

	lacking := shop.StartBackup().Await()
	require.Equal(t, velerov1.BackupPhasePartiallyFailed, lacking.Status.Phase)
	require.Contains(t, lacking.Describe(), shop.Name+"/orders has no snapshot in this backup: it is being deleted, and only pod database keeps it")
	require.Equal(t, 1, tryToDescribe(lacking).Code)
	require.Equal(t, "failed", describe(lacking).entry("orders").Cover)
	live := runCheck(shop, 1)
	require.Equal(t, []string{"ClaimTerminating"}, live.reasons())
	require.Equal(t, map[string]string{"orders": "safe " + whole.Name, "ledger": "safe " + lacking.Name, "nightly": "safe " + lacking.Name}, live.statuses())
	require.Contains(t, site.drill(1, "--from-backup", lacking.Name).problems(), shop.Name+"/orders")

	shop.Delete()
	gone := runCheck(shop, 1)
	require.Equal(t, []string{"NewestBackupIncomplete"}, gone.reasons())
	require.Contains(t, gone.Commands[0], "--from-backup "+whole.Name+" ")
	require.Contains(t, lacking.FailToRestore(), shop.Name+"/orders did not get its data back")
	require.Equal(t, "holdfast-no-data", shop.Claim("orders").Object().Spec.VolumeName, "so no StatefulSet can make a blank one")
	require.Equal(t, "sums", shop.Claim("ledger").Read())
}

func TestANamespaceThatGoesDuringABackupKeepsItsSnapshotsAndIsNamed(t *testing.T) {
	t.Parallel()
	velero := story.Shared(t).NewVelero(lab.VeleroOptions{})
	slow := velero.NewNamespace()
	slow.NewClaim("orders").Write("slow")
	slow.Faults(csidriver.Faults{PauseCutsAt: ptr.To(0)})
	doomed, nightly := shopWithHistory(velero)
	doomed.Remove(doomed.Claim("orders").Object())

	backup := slow.StartBackup("--include-namespaces", slow.Name+","+doomed.Name)
	story.Eventually(t, func(t require.TestingT) { require.NotEmpty(t, slow.Snapshots()) })
	doomed.Delete()
	slow.Faults(csidriver.Faults{})

	require.Equal(t, velerov1.BackupPhaseCompleted, backup.Await().Status.Phase)
	require.Contains(t, backup.Describe(), "Namespace "+doomed.Name+" was deleted during this backup")
	require.Equal(t, []string{nightly}, doomed.Stored())
	backup.Restore("--include-namespaces", doomed.Name)
	require.Equal(t, "monday", doomed.Clone("nightly").Read())
}

// newSlowVelero takes a tenth of a second to fetch each claim's volume. Velero drops every item until it notices that
// its plugin is dead, and at full speed that can be all of a small backup.
func newSlowVelero(t *testing.T) *story.Velero {
	return story.Shared(t).NewVelero(lab.VeleroOptions{Args: []string{"--client-qps=10", "--client-burst=1"}})
}

func lackingClaims(backup *story.Backup) []string {
	var lacking []string
	for _, entry := range describe(backup).Items {
		if entry.Cover == "failed" {
			lacking = append(lacking, entry.Name)
		}
	}
	return lacking
}

func TestABackupWhosePluginWasKilledIsJudgedByWhatItLacks(t *testing.T) {
	t.Parallel()
	const claims = 8
	velero := newSlowVelero(t)
	shop := velero.NewNamespace()
	for i := range claims {
		shop.NewClaim(strconv.Itoa(i)).Write(strconv.Itoa(i))
	}
	whole := shop.Backup()
	shop.Faults(csidriver.Faults{PauseCutsAt: ptr.To(0)})
	killed := shop.StartBackup()
	awaitPluginCall(killed, "persistentvolumes")
	require.True(t, velero.KillPlugin())
	shop.Faults(csidriver.Faults{})
	require.Equal(t, velerov1.BackupPhasePartiallyFailed, killed.Await().Status.Phase)

	require.Equal(t, 1, tryToDescribe(killed).Code)
	lacking := lackingClaims(killed)
	require.Len(t, describe(killed).Items, claims)
	require.NotEmpty(t, lacking)

	shop.Delete()
	gone := runCheck(shop, 1)
	require.Contains(t, gone.Commands[0], "--from-backup "+whole.Name+" ")
	failure := killed.FailToRestore()
	for _, name := range lacking {
		require.Contains(t, failure, shop.Name+"/"+name+" did not get its data back")
		require.Equal(t, "holdfast-no-data", shop.Claim(name).Object().Spec.VolumeName)
	}

	shop.Delete()
	killed.Delete()
	whole.Delete()
	shop.AwaitStored()
}

// The filters keep the carrier out for certain. A killed plugin does so only now and then.
func TestAClaimThatDropsOutOfABackupWithoutACarrierIsStillMissed(t *testing.T) {
	t.Parallel()
	velero := story.Shared(t).NewVelero(lab.VeleroOptions{})
	shop := velero.NewNamespace()
	shop.NewClaim("orders").Write("monday")
	shop.Faults(csidriver.Faults{PauseCutsAt: ptr.To(0)})
	killed := shop.StartBackup("--include-resources", "persistentvolumeclaims,persistentvolumes,serviceaccounts")
	awaitPluginCall(killed, "persistentvolumes")
	require.True(t, velero.KillPlugin())
	shop.Faults(csidriver.Faults{})
	require.Equal(t, velerov1.BackupPhasePartiallyFailed, killed.Await().Status.Phase)
	require.NotContains(t, killed.Describe(), "v1/ConfigMap")

	require.Equal(t, []string{"orders"}, lackingClaims(killed))
	shop.Delete()
	require.Regexp(t, "(?s)Warnings:.*Backup "+killed.Name+" is PartiallyFailed, and may lack PVCs", killed.Restore().Describe())
}

func TestWhatAKilledPluginHadCutAheadDoesNotStay(t *testing.T) {
	t.Parallel()
	velero := newSlowVelero(t)
	first := velero.NewNamespace()
	second := velero.Space(first.Name + "-second")
	second.Make()
	first.NewClaim("orders").Write("slow")
	const claims = 8
	for i := range claims {
		second.NewClaim(strconv.Itoa(i)).Write("monday")
	}
	first.Faults(csidriver.Faults{PauseCutsAt: ptr.To(0)})
	killed := first.StartBackup("--include-namespaces", first.Name+","+second.Name)
	// A cut is finished only after its VolumeSnapshot has gone, as its hold may then have to move to an anchor.
	for i := range claims {
		awaitLogged(velero, second.Name+"/"+strconv.Itoa(i)+" is in snapshot")
	}
	require.Len(t, second.Stored(), claims)
	require.Empty(t, second.Snapshots())
	awaitPluginCall(killed, "persistentvolumes")
	require.True(t, velero.KillPlugin())
	first.Faults(csidriver.Faults{})
	killed.Await()

	story.Eventually(t, func(t require.TestingT) { require.Len(t, second.Stored(), claims) })
	require.Contains(t, second.Stored(), describe(killed).entry(strconv.Itoa(claims-1)).Handle)
}

func TestAnEphemeralVolumeIsNotSnapshottedAndNotMissed(t *testing.T) {
	t.Parallel()
	shop := story.Shared(t).NewVelero(lab.VeleroOptions{}).NewNamespace()
	pod := shop.Pod("web-0")
	template := &corev1.PersistentVolumeClaimTemplate{Spec: story.ClaimSpec()}
	pod.Spec.Volumes = []corev1.Volume{{Name: "cache", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}}}
	shop.Create(pod)
	shop.Claim("web-0-cache").Write("scratch")

	backup := shop.Backup()
	require.Empty(t, shop.Stored())
	require.Equal(t, 0, tryToDescribe(backup).Code)
	require.Equal(t, map[string]string{"web-0-cache": "no-data"}, runCheck(shop, 0).statuses())
}

func TestANamespaceThatNeverExistedIsNotCalledDeleted(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	described := tryToDescribe(shop.StartBackup("--include-namespaces", shop.Name+",no-such-namespace").Await())
	require.Equal(t, 1, described.Code)
	require.Contains(t, described.Stdout, "has nothing of namespace no-such-namespace")
	require.NotContains(t, described.Stdout, "deleted")
}
