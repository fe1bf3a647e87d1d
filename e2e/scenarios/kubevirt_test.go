package scenarios

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-dev/holdfast/e2e/cdimodel"
	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/kubevirtmodel"
	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

// namesOf lists the objects of a resource.
func namesOf(space *story.Space, resource string) []string {
	space.T.Helper()
	return strings.Fields(space.Must("kubectl", "-n", space.Name, "get", resource, "-o", "jsonpath={.items[*].metadata.name}"))
}

func TestARunningVMIsSnapshottedFrozenAndComesBackWithoutItsPods(t *testing.T) {
	t.Parallel()
	vms := story.Namespace(t)
	vms.RunMachine("db")
	vms.NewInstance("without-a-vm")
	vms.Faults(csidriver.Faults{PauseCutsAt: new(0)})
	backup := vms.StartBackup()
	story.Eventually(t, func(t require.TestingT) { require.Len(t, vms.Snapshots(), 2, "neither disk waits for the other") })
	vms.Faults(csidriver.Faults{})

	twin := backup.Await().Clean().RestoreBeside(vms)
	for _, disk := range []string{"db-root", "db-data"} {
		require.Equal(t, "thawed", vms.Claim(disk).Read())
		require.Equal(t, "frozen", twin.Claim(disk).Read())
	}
	require.Equal(t, []string{"db"}, namesOf(twin, "virtualmachines"))
	require.Equal(t, []string{"without-a-vm"}, namesOf(twin, "virtualmachineinstances"))
	require.Empty(t, namesOf(twin, "pods"))
	require.Contains(t, strings.Join(runCheck(vms, 0).Notes, "\n"), "Velero lacks kubevirt-velero-plugin")

	elsewhere := story.Unique("twin")
	withoutItsVM := backup.FailToRestore("--include-resources", "virtualmachineinstances", "--namespace-mappings", vms.Name+":"+elsewhere)
	require.Contains(t, withoutItsVM, "VirtualMachineInstance "+elsewhere+"/db was not restored")
}

func TestADiskThatOutlastsItsGuestsFreezeIsNamed(t *testing.T) {
	t.Parallel()
	vms := story.Namespace(t)
	vms.RunMachine("db", "--unfreezeTimeoutSeconds", "1")
	vms.Faults(csidriver.Faults{Cut: delay(1500 * time.Millisecond)})
	backup := vms.StartBackup().Await()
	require.Equal(t, velerov1.BackupPhaseCompleted, backup.Status.Phase)
	require.Equal(t, 2, backup.Status.Warnings)
	require.Contains(t, backup.Describe(), vms.Name+"/db-data, a disk of VM db, took longer to snapshot than the 1s after which its guest thaws by itself")
}

func requestMachineSnapshot(space *story.Space, name, machine string) {
	space.Apply(`{apiVersion: snapshot.kubevirt.io/v1beta1, kind: VirtualMachineSnapshot, metadata: {namespace: %s, name: %s}, spec: {source: {name: %s}}}`, space.Name, name, machine)
}

func requestMachineRollback(space *story.Space, name, snapshot string) *unstructured.Unstructured {
	space.Apply(`{apiVersion: snapshot.kubevirt.io/v1beta1, kind: VirtualMachineRestore, metadata: {namespace: %s, name: %s}, spec: {virtualMachineSnapshotName: %s}}`, space.Name, name, snapshot)
	return space.Custom(kubevirtmodel.Snapshots, kubevirtmodel.Restore, name)
}

// rollMachineBack has KubeVirt go back to a VirtualMachineSnapshot, and returns the data of the new disk.
func rollMachineBack(space *story.Space, name, snapshot string) string {
	disk := space.Claim(kubevirtmodel.RestoredDisk(requestMachineRollback(space, name, snapshot), "root"))
	story.Eventually(space.T, func(t require.TestingT) { require.NotNil(t, disk.Object()) })
	return disk.Read()
}

func TestAVMSnapshotKeepsItsMomentAndNoRollbackIsReplayed(t *testing.T) {
	t.Parallel()
	vms := story.Namespace(t)
	settle := vms.StartKubeVirt()
	statusOf := func(field string) string {
		value, _, _ := unstructured.NestedString(vms.Custom(kubevirtmodel.Snapshots, kubevirtmodel.Snapshot, "monday").Object, "status", field)
		return value
	}
	vms.NewClaim("root").Write("monday")
	vms.NewMachine("db", "root")
	requestMachineSnapshot(vms, "monday", "db")
	require.Equal(t, "monday", rollMachineBack(vms, "finished", "monday"))
	vms.Claim("root").Write("tuesday")
	requestMachineSnapshot(vms, "never-taken", "no-such-vm")
	requestMachineRollback(vms, "waiting", "never-taken")
	settle()
	taken, content := statusOf("creationTime"), statusOf("virtualMachineSnapshotContentName")
	backup := vms.Backup()
	stored, claims := vms.Stored(), namesOf(vms, "pvc")

	vms.Delete()
	report := recovers(vms, 0)
	settle()
	require.Equal(t, []string{"monday"}, namesOf(vms, "virtualmachinesnapshots"))
	require.Equal(t, []string{content}, namesOf(vms, "virtualmachinesnapshotcontents"))
	require.Equal(t, "Succeeded "+taken, statusOf("phase")+" "+statusOf("creationTime"))
	require.ElementsMatch(t, stored, vms.Stored(), "nothing is snapshotted anew")
	require.Empty(t, namesOf(vms, "virtualmachinerestores"))
	require.Equal(t, claims, namesOf(vms, "pvc"), "no rollback has made a disk")
	require.Equal(t, "tuesday", vms.Claim("root").Read())
	require.Equal(t, "monday", rollMachineBack(vms, "again", "monday"))
	described := (&story.Restore{Velero: vms.Velero, Name: report.Restores[0]}).Describe()
	require.Contains(t, described, "VirtualMachineSnapshot "+vms.Name+"/never-taken is not restored: it had not succeeded")
	require.Contains(t, described, "VirtualMachineRestore "+vms.Name+"/waiting is not restored: it had not finished")

	withoutData := backup.RestoreBeside(vms, "--restore-volumes=false")
	require.Empty(t, namesOf(withoutData, "virtualmachinesnapshots,virtualmachinesnapshotcontents"), "KubeVirt would take their VolumeSnapshots anew")

	underGitOps := vms.Velero.NewNamespace()
	requestMachineSnapshot(underGitOps, "monday", "db")
	failed := backup.FailToRestore("--namespace-mappings", vms.Name+":"+underGitOps.Name)
	require.Contains(t, failed, "VirtualMachineSnapshot "+underGitOps.Name+"/monday was not restored: another one has that name")
}

func TestBesideTheKubeVirtPluginOnlyHalfCopiedDisksStartAgain(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	vms := story.Shared(t).NewVelero(lab.VeleroOptions{OtherPlugins: []string{self}, Env: []string{kubevirtmodel.AsPlugin}}).NewNamespace()
	newDisk(vms, "finished", "Succeeded")
	newDisk(vms, "doubtful", "")
	newDisk(vms, "between-stages", "Paused")
	vms.Patch(vms.Claim("between-stages").Object(), `{"metadata":{"annotations":{"`+cdimodel.PodPhase+`":"Succeeded","cdi.kubevirt.io/storage.checkpoint.current":"first"}}}`)
	require.NotContains(t, dataVolume(vms, "finished").GetAnnotations(), cdimodel.DeleteAfterCompletion, "CDI collects nothing unless it is set to")
	vms.NewInstance("running")
	backup := vms.Backup()
	require.Len(t, vms.Stored(), 2)
	checked := runCheck(vms, 0)
	require.Equal(t, map[string]string{"finished": "safe " + backup.Name, "doubtful": "safe " + backup.Name, "between-stages": "no-data"}, checked.statuses())
	require.NotContains(t, strings.Join(checked.Notes, "\n"), "kubevirt-velero-plugin")
	require.Contains(t, backup.Archived("persistentvolumeclaims", "between-stages").GetAnnotations(), kubevirtmodel.InProgress, "the other plugin has run")

	twin := backup.RestoreBeside(vms)
	protect(vms, "--for=1h")
	vms.Delete()
	report := recovers(vms, 0)
	require.Contains(t, strings.Join(report.Warnings, "\n"), "/between-stages was still being filled by CDI")
	for _, space := range []*story.Space{twin, vms} {
		for name, data := range map[string]string{"finished": "finished", "doubtful": "doubtful", "between-stages": "imported"} {
			require.Equal(t, data, afterCDI(space, name))
		}
	}
}
