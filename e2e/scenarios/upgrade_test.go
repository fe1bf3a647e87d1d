package scenarios

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

func TestABackupOfTheReleaseIsUnderstoodRestoredAndReleased(t *testing.T) {
	t.Parallel()
	velero := story.Shared(t).NewVelero(lab.VeleroOptions{Plugin: story.ReleasedPlugin(t)})
	shop, nightly := shopWithHistory(velero)
	backup := shop.Backup()
	stored := shop.Stored()
	require.Len(t, stored, 2)
	shop.Claim("orders").Write("wednesday")
	velero.Upgrade()

	shop.Must("holdfast", "describe", "backup", backup.Name, "--velero-namespace", velero.Install.Namespace)
	description := describe(backup)
	require.Len(t, description.Items, 2)
	require.Equal(t, nightly, description.entry("nightly").Handle)
	require.ElementsMatch(t, stored, []string{description.entry("orders").Handle, nightly})
	safe := map[string]string{"orders": "safe " + backup.Name, "nightly": "safe " + backup.Name}
	require.Equal(t, safe, runCheck(shop, 0).statuses())

	shop.Delete()
	gone := runCheck(shop, 0)
	require.Equal(t, safe, gone.statuses())
	require.Contains(t, gone.Commands[0], "--from-backup "+backup.Name)
	backup.Restore()
	requireHistory(shop)

	shop.Delete()
	require.ElementsMatch(t, stored, shop.Stored())
	backup.Delete()
	shop.AwaitStored()
	shop.AwaitContents(0, stored...)
}

func TestADrillWorksWithTheRightsOfTheRelease(t *testing.T) {
	t.Parallel()
	rights := story.ReleasedFile(t, "deploy/drill/rbac.yaml")
	site := newDrillSite(t, lab.VeleroOptions{})
	namespace := site.Velero.Install.Namespace
	site.Apply("%s", strings.ReplaceAll(rights, "namespace: velero", "namespace: "+namespace))
	account := "--kubeconfig=" + site.KubeconfigOf(namespace, "holdfast-drill")
	retained := site.NewClaim("retained", story.Class("lab-retain")).Write("kept")
	stored := site.Stored()

	require.Equal(t, "passed", site.drill(0, account).Result)
	site.requireNothingLeft(stored)

	// The newer parts work too, or name the right that they lack.
	pod := site.Pod("database", "orders")
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: pod.Spec.Volumes[0].Name, MountPath: "/data"}}
	site.Create(pod)
	backup := site.Backup()
	stored = site.Stored()
	isolated := site.drill(2, account, "--from-latest", "--verify-pod=database", "--verify-command=true")
	require.Equal(t, backup.Name, isolated.Backup)
	require.Contains(t, isolated.problems(), "--verify-pod needs the right to create networkpolicies")
	require.Len(t, keptResults(site.Velero, site.Name), 2)

	// The clean-up has to read Holdfast's ConfigMap before it takes this off its copy.
	site.Patch(retained.Object(), `{"metadata":{"finalizers":["kubernetes.io/pvc-protection","example.com/never"]}}`)
	require.Contains(t, site.drill(1, account, "--stuck-after=8s").problems(), "/retained still has finalizer example.com/never")
	site.requireNothingLeft(stored)
	require.Equal(t, "kept", retained.Read())
}
