package scenarios

import (
	"os"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// awaitPluginCall returns once Velero is waiting for the plugin to deal with an item of a resource.
func awaitPluginCall(backup *story.Backup, resource string) {
	backup.Velero.T.Helper()
	awaitLogged(backup.Velero, `Executing custom action.*/`+backup.Name+` .*resource=`+resource+`\n`)
}

// awaitLogged waits until the log of Velero's server matches a pattern.
func awaitLogged(velero *story.Velero, pattern string) {
	velero.T.Helper()
	story.Eventually(velero.T, func(t require.TestingT) {
		logged, err := os.ReadFile(velero.Install.Server.Log)
		require.NoError(t, err)
		require.Regexp(t, pattern, string(logged))
	})
}

// awaitAge waits until a backup has run for a time, or has ended sooner.
func awaitAge(backup *story.Backup, age time.Duration) {
	backup.Velero.T.Helper()
	story.Await(backup.Velero.Cluster, backup.Velero.Install.Namespace, backup.Name, func(now *velerov1.Backup) bool {
		return now.Status.CompletionTimestamp != nil || now.Status.StartTimestamp != nil && time.Since(now.Status.StartTimestamp.Time) > age
	})
}

func TestStorageThatRefusesSnapshotsForAWhileFailsNothing(t *testing.T) {
	t.Parallel()
	shop := story.Shared(t).NewVelero(lab.VeleroOptions{}).NewNamespace()
	shop.NewClaim("orders").Write("monday")
	shop.Faults(csidriver.Faults{Cut: csidriver.Fault{Error: "throttled"}})
	shop.StartSnapshot("nightly", "orders")
	backup := shop.StartBackup()
	story.Eventually(t, func(t require.TestingT) {
		if backup.Object().Status.CompletionTimestamp != nil {
			return
		}
		var refused snapshotv1.VolumeSnapshotList
		shop.List(&refused)
		require.Len(t, refused.Items, 2)
		for _, snapshot := range refused.Items {
			require.True(t, snapshot.Status != nil && snapshot.Status.Error != nil && time.Since(snapshot.Status.Error.Time.Time) > 20*time.Second)
		}
	})
	shop.Faults(csidriver.Faults{})

	twin := backup.Await().Clean().RestoreBeside(shop)
	require.Equal(t, "monday", twin.Claim("orders").Read())
	require.Equal(t, "monday", twin.Clone("nightly").Read())
	require.Regexp(t, shop.Name+"/orders: waiting .*throttled", shop.Velero.CLI("backup", "logs", backup.Name))
}

func TestOneRefusalEarlyInALongUploadFailsNothing(t *testing.T) {
	t.Parallel()
	shop, backup := uploadingCut(t)
	shop.Faults(csidriver.Faults{NotReady: true, Cut: csidriver.Fault{Error: "throttled"}})
	story.Await(shop.Cluster, shop.Name, shop.Snapshots()[0], func(cut *snapshotv1.VolumeSnapshot) bool { return cut.Status.Error != nil })
	shop.Faults(csidriver.Faults{NotReady: true})
	story.Eventually(t, func(t require.TestingT) { require.Regexp(t, "Progress description: .*throttled", backup.Describe()) })
	awaitAge(backup, 55*time.Second)
	shop.Faults(csidriver.Faults{})

	require.Equal(t, "monday", backup.Await().Clean().RestoreBeside(shop).Claim("orders").Read())
}

func TestAFrozenPodDoesNotWaitOutTheWholeTimeout(t *testing.T) {
	t.Parallel()
	velero := story.Shared(t).NewVelero(lab.VeleroOptions{})
	velero.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: velero.Install.Namespace, Name: "holdfast"}, Data: map[string]string{"hook-error-timeout": "2s"}})
	shop := velero.NewNamespace()
	file := shop.NewClaim("orders").Write("before the hooks").File()
	pod := shop.Pod("database", "orders")
	pod.Spec.NodeName = shop.NodeThatExecutes(func(command []string) error { return os.WriteFile(file, []byte(command[0]), 0o644) })
	pod.Annotations = map[string]string{"pre.hook.backup.velero.io/command": "frozen", "post.hook.backup.velero.io/command": "thawed"}
	shop.Create(pod)
	shop.Faults(csidriver.Faults{Cut: csidriver.Fault{Error: "throttled"}})

	require.Regexp(t, shop.Name+"/orders has no snapshot in this backup: .*throttled.*hook-error-timeout", shop.StartBackup().Await().Describe())
	require.Equal(t, "thawed", shop.Claim("orders").Read())
}
