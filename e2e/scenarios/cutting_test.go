package scenarios

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func delay(d time.Duration) csidriver.Fault {
	return csidriver.Fault{Delay: metav1.Duration{Duration: d}}
}

func TestTheCutFallsBetweenThePodsHooks(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	file := shop.NewClaim("orders").Write("before the hooks").File()
	shop.Faults(csidriver.Faults{Cut: delay(time.Second)})
	node := shop.NodeThatExecutes(func(command []string) error { return os.WriteFile(file, []byte(command[0]), 0o644) })
	pod := shop.Pod("database", "orders")
	pod.Spec.NodeName = node
	pod.Annotations = map[string]string{"pre.hook.backup.velero.io/command": "frozen", "post.hook.backup.velero.io/command": "thawed"}
	shop.Create(pod)

	twin := shop.Backup().RestoreBeside(shop, "--exclude-resources", "pods")
	require.Equal(t, "thawed", shop.Claim("orders").Read())
	require.Equal(t, "frozen", twin.Claim("orders").Read())
}

func TestABackupWaitsForSnapshotsThatAreNotReady(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	shop.NewClaim("orders").Write("monday")
	shop.Faults(csidriver.Faults{NotReady: true})
	shop.StartSnapshot("nightly", "orders")
	backup := shop.StartBackup()
	story.Eventually(t, func(t require.TestingT) { require.Len(t, shop.Stored(), 2) })
	require.Equal(t, velerov1.BackupPhaseInProgress, backup.Object().Status.Phase)
	shop.Faults(csidriver.Faults{})

	twin := backup.Await().Clean().RestoreBeside(shop)
	require.Equal(t, "monday", twin.Clone("nightly").Read())
}

// uploadingCut returns a backup that is waiting for storage to make its one cut ready.
func uploadingCut(t *testing.T) (*story.Space, *story.Backup) {
	shop := story.Namespace(t)
	shop.NewClaim("orders").Write("monday")
	shop.Faults(csidriver.Faults{NotReady: true})
	return shop, shop.StartBackup().AwaitPhase(velerov1.BackupPhaseWaitingForPluginOperations)
}

func TestACutThatIsStillUploadingEndsTheBackupLater(t *testing.T) {
	t.Parallel()
	shop, backup := uploadingCut(t)
	shop.Claim("orders").Write("tuesday")
	shop.Faults(csidriver.Faults{})

	require.Equal(t, "monday", backup.Await().Clean().RestoreBeside(shop).Claim("orders").Read())
	require.Empty(t, shop.Snapshots())
}

func TestFailedAndLateSnapshotsAreNamedAndSpoilNothing(t *testing.T) {
	t.Parallel()
	shop, _ := shopWithHistory(story.SharedVelero(t))
	shop.StartSnapshot("broken", "no-such-claim")
	failed := shop.StartBackup().Await()
	require.Equal(t, velerov1.BackupPhaseCompleted, failed.Status.Phase)
	require.Equal(t, 1, failed.Status.Warnings)
	require.Regexp(t, "VolumeSnapshot "+shop.Name+"/broken is not in this backup: it has failed .*cannot get claim", failed.Describe())
	requireHistory(failed.RestoreBeside(shop))

	shop.Faults(csidriver.Faults{NotReady: true})
	shop.StartSnapshot("late", "orders")
	late := shop.StartBackup("--csi-snapshot-timeout=2s", "--snapshot-volumes=false").Await()
	require.Contains(t, late.Describe(), "VolumeSnapshot "+shop.Name+"/late is not in this backup: it was not ready within 2s")
}

func TestTheClassFollowsTheClaimThenTheBackupThenTheLabel(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	ofClaim, ofBackup := shop.SnapshotClass(nil), shop.SnapshotClass(nil)
	shop.NewClaim("choosy", story.Annotations(map[string]string{"velero.io/csi-volumesnapshot-class": ofClaim})).Volume()
	shop.NewClaim("plain").Volume()
	shop.Backup("--annotations", "velero.io/csi-volumesnapshot-class_"+csidriver.Name+"="+ofBackup)
	shop.Backup()

	shop.AwaitContents(4, shop.Stored()...)
	var classes []string
	for _, content := range shop.Contents(shop.Stored()...) {
		classes = append(classes, *content.Spec.VolumeSnapshotClassName)
	}
	require.ElementsMatch(t, []string{ofClaim, ofBackup, ofClaim, "lab"}, classes)
}

func TestAClaimThatGetsNoDataIsNamedWithTheCause(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	for name, source := range map[string]string{
		"share":     "nfs: {server: files.invalid, path: /}",
		"exotic":    "csi: {driver: other.example.com, volumeHandle: x}, persistentVolumeReclaimPolicy: Delete",
		"hand-made": "csi: {driver: other.example.com, volumeHandle: z}, persistentVolumeReclaimPolicy: Retain",
	} {
		shop.Apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s-%s}, spec: {%s, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], claimRef: {namespace: %[1]s, name: %[2]s}}}`, shop.Name, name, source)
		shop.NewClaim(name, story.Class(""), story.Spec(func(spec *corev1.PersistentVolumeClaimSpec) { spec.VolumeName = shop.Name + "-" + name })).Volume()
	}
	shop.NewClaim("idle").Volume()
	pod := shop.Pod("never-started", "idle")
	pod.Annotations = map[string]string{"backup.velero.io/backup-volumes": "idle"}
	shop.Create(pod)
	shop.NewClaim("podless").Volume()
	leftOut := shop.Pod("left-out", "podless")
	leftOut.Labels, leftOut.Annotations = map[string]string{"velero.io/exclude-from-backup": "true"}, map[string]string{"backup.velero.io/backup-volumes": "podless"}
	shop.Create(leftOut)
	leftOut.Status.Phase = corev1.PodRunning
	require.NoError(t, shop.Client.Status().Update(t.Context(), leftOut))

	backup := shop.StartBackup().Await()
	require.Equal(t, velerov1.BackupPhasePartiallyFailed, backup.Status.Phase)
	description := backup.Describe()
	require.Contains(t, description, shop.Name+"/exotic has no snapshot in this backup: no VolumeSnapshotClass serves driver other.example.com. Create one")
	require.Contains(t, description, shop.Name+"/hand-made has no data in this backup: no VolumeSnapshotClass serves driver other.example.com")
	require.Equal(t, 1, backup.Status.Errors, "a Retain volume that nothing can snapshot is a warning")
	require.Contains(t, description, shop.Name+"/share has no data in this backup: its volume is not a CSI volume")
	require.Contains(t, description, shop.Name+"/idle has no data in this backup: it is set for file-system backup, but no running pod in this backup mounts it")
	require.Contains(t, description, shop.Name+"/podless has no data in this backup")
	require.Empty(t, shop.Stored())
}
