package scenarios

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/cdimodel"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

const dataVolumeManifest = `{apiVersion: cdi.kubevirt.io/v1beta1, kind: DataVolume, metadata: {namespace: %s, name: %s, annotations: {cdi.kubevirt.io/storage.clone.token: old}}, spec: %s}`

func dataVolume(space *story.Space, name string) *unstructured.Unstructured {
	return space.Custom("cdi.kubevirt.io/v1beta1", "DataVolume", name)
}

func ownedBy(apiVersion, kind string, owner metav1.Object) story.Option {
	return func(object client.Object) {
		object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: ptr.To(true)}})
	}
}

// collectGarbage makes CDI ask for the collection of a namespace's new DataVolumes. A restore copies the setting with the Namespace.
func collectGarbage(space *story.Space) {
	space.Must("kubectl", "annotate", "namespace", space.Name, cdimodel.CollectsGarbage+"=true")
}

// newDisk makes a DataVolume and its claim as CDI leaves them in a phase. The claim has the disk's name as data.
func newDisk(space *story.Space, name, phase string, options ...story.Option) {
	space.Apply(dataVolumeManifest, space.Name, name, fmt.Sprintf("{source: {pvc: {namespace: %s, name: golden}}, sourceRef: {namespace: elsewhere}}", space.Name))
	marks := map[string]string{"cdi.kubevirt.io/storage.extended.clone.token": "old"}
	if phase == "Succeeded" {
		marks[cdimodel.PodPhase] = phase
	}
	space.NewClaim(name, append(options, story.Annotations(marks), ownedBy("cdi.kubevirt.io/v1beta1", "DataVolume", dataVolume(space, name)))...).Write(name)
	if phase != "" {
		space.Must("kubectl", "-n", space.Name, "patch", "dv", name, "--subresource=status", "--type=merge", "-p", `{"status":{"phase":"`+phase+`"}}`)
	}
}

// afterCDI does what CDI's controller does with a new DataVolume, and returns the disk's data.
func afterCDI(space *story.Space, name string) string {
	space.T.Helper()
	claim, disk := space.Claim(name).Object(), dataVolume(space, name)
	require.NotNil(space.T, disk)
	prePopulated := disk.GetAnnotations()[cdimodel.PrePopulated] == name
	switch {
	case claim == nil && prePopulated:
		return "waiting for its claim"
	case claim == nil:
		space.NewClaim(name).Write("imported")
	case claim.Annotations[cdimodel.PopulatedFor] != name:
		space.Claim(name).Write("imported over the restored data")
	}
	return space.Claim(name).Read()
}

func TestDataVolumesAdoptOrStartAgain(t *testing.T) {
	t.Parallel()
	vms := story.Namespace(t)
	collectGarbage(vms)
	newDisk(vms, "finished", "Succeeded")
	newDisk(vms, "doubtful", "")
	newDisk(vms, "half-written", "ImportInProgress", story.Class("lab-retain"))
	newDisk(vms, "failed", "Failed")
	require.Equal(t, "true", dataVolume(vms, "finished").GetAnnotations()[cdimodel.DeleteAfterCompletion], "the webhook asks for collection")
	backup := vms.Backup()
	require.Len(t, vms.Stored(), 2, "an unfinished disk is not cut")
	halfWritten := vms.Claim("half-written").Volume()

	twin := backup.RestoreBeside(vms)
	vms.Delete()
	vms.Remove(halfWritten)
	backup.Restore()
	require.Nil(t, story.Find[corev1.PersistentVolume](vms.Cluster, "", halfWritten.Name), "the half-written volume would bind to CDI's new claim")
	for _, space := range []*story.Space{twin, vms} {
		for name, data := range map[string]string{"finished": "finished", "doubtful": "doubtful", "half-written": "imported", "failed": "imported"} {
			require.Equal(t, data, afterCDI(space, name))
			require.Equal(t, "false", dataVolume(space, name).GetAnnotations()[cdimodel.DeleteAfterCompletion])
		}
		disk, claim := dataVolume(space, "finished"), space.Claim("finished").Object()
		require.Equal(t, map[string]string{cdimodel.DeleteAfterCompletion: "false", cdimodel.PrePopulated: "finished"}, disk.GetAnnotations())
		require.Equal(t, map[string]any{
			"source": map[string]any{"pvc": map[string]any{"namespace": space.Name, "name": "golden"}}, "sourceRef": map[string]any{"namespace": "elsewhere"},
		}, disk.Object["spec"])
		require.Equal(t, "Succeeded", claim.Annotations[cdimodel.PodPhase])
		require.NotContains(t, claim.Annotations, "cdi.kubevirt.io/storage.extended.clone.token")
	}
}

func TestADataVolumeBringsItsClaimAndMayComeBackFirst(t *testing.T) {
	t.Parallel()
	vms := story.Namespace(t)
	newDisk(vms, "disk", "Succeeded")
	backup := vms.Backup("--include-resources=datavolumes")
	vms.Delete()

	backup.Restore("--include-resources=datavolumes")
	require.Equal(t, "waiting for its claim", afterCDI(vms, "disk"))
	backup.Restore()
	require.Equal(t, "disk", afterCDI(vms, "disk"))
}

func TestACollectedDataVolumeCanBeAppliedAgain(t *testing.T) {
	t.Parallel()
	vms := story.Namespace(t)
	vms.NewClaim("disk", story.Annotations(map[string]string{cdimodel.PodPhase: "Succeeded", "cdi.kubevirt.io/garbageCollected": "true"})).Write("years of data")
	refused := vms.Try(fmt.Sprintf(dataVolumeManifest, vms.Name, "disk", "{}"), "kubectl", "create", "--validate=false", "-f", "-")
	require.Contains(t, refused.Stderr, "already exists", "this is what GitOps meets")

	backup := vms.Backup()
	twin := backup.RestoreBeside(vms)
	twin.Apply(dataVolumeManifest, twin.Name, "disk", "{}")
	require.Equal(t, "years of data", afterCDI(twin, "disk"))
	require.Equal(t, "true", twin.Claim("disk").Object().Annotations["cdi.kubevirt.io/garbageCollected"])

	blank := backup.RestoreBeside(vms, "--restore-volumes=false")
	require.NotContains(t, blank.Claim("disk").Object().Annotations, cdimodel.PopulatedFor)
}

func TestADiskWithoutDataIsNeverCalledPopulated(t *testing.T) {
	t.Parallel()
	vms := story.Namespace(t)
	newDisk(vms, "disk", "Succeeded")
	require.Equal(t, "imported", afterCDI(vms.Backup().RestoreBeside(vms, "--restore-volumes=false"), "disk"))
	require.Equal(t, "imported", afterCDI(vms.Backup("--snapshot-volumes=false").RestoreBeside(vms), "disk"))

	forbidSnapshots(vms)
	twin := vms.Velero.Space(story.Unique("twin"))
	vms.StartBackup().Await().FailToRestore("--namespace-mappings", vms.Name+":"+twin.Name)
	require.NotContains(t, twin.Claim("disk").Object().Annotations, cdimodel.PopulatedFor)
	require.Equal(t, "holdfast-no-data", twin.Claim("disk").Object().Spec.VolumeName)
}

func TestCDIsWorkingObjectsAreSkippedAndLookAlikesAreNot(t *testing.T) {
	t.Parallel()
	vms := story.Namespace(t)
	target := vms.NewClaim("disk").Write("disk").Object()
	byTarget, uid := ownedBy("v1", "PersistentVolumeClaim", target), string(target.UID)
	importer, application := vms.Pod("importer-disk"), vms.Pod("importer-of-wine")
	byTarget(importer)
	vms.Create(importer)
	vms.Create(application)
	vms.NewClaim("prime-"+uid, byTarget).Volume()
	vms.NewClaim("tmp-pvc-"+uid, story.Labels(map[string]string{"cdi.kubevirt.io/OwnedByUID": uid})).Volume()
	vms.NewClaim("disk-scratch", ownedBy("v1", "Pod", importer)).Volume()
	vms.Snapshot("tmp-snapshot-"+uid, "disk", byTarget)
	lookAlikes := map[string][]story.Option{"prime-numbers": nil, "tmp-source-pvc-" + uid: nil, "my-scratch": nil, "importer-of-wine-scratch": {ownedBy("v1", "Pod", application)}}
	for name, options := range lookAlikes {
		vms.NewClaim(name, options...).Write(name)
	}

	twin := vms.Backup().RestoreBeside(vms)
	var claims corev1.PersistentVolumeClaimList
	twin.List(&claims)
	require.Len(t, claims.Items, len(lookAlikes)+1)
	for name := range lookAlikes {
		require.Equal(t, name, twin.Claim(name).Read())
	}
	story.Eventually(t, func(t require.TestingT) { require.Empty(t, twin.Snapshots()) })
	require.Equal(t, "pod/importer-of-wine\n", twin.Must("kubectl", "-n", twin.Name, "get", "pods", "-o", "name"))
}
