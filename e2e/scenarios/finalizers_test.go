package scenarios

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/cdimodel"
	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

var inFlight = []string{
	"snapshot.storage.kubernetes.io/pvc-as-source-protection", "cdi.kubevirt.io/clonePopulator", "cdi.kubevirt.io/importImageStream",
	"provisioner.storage.kubernetes.io/cloning-protection", "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection",
	"external-attacher/ebs-csi-aws-com", "foregroundDeletion",
}

func guarded(space *story.Space, name string, finalizers ...string) *corev1.ConfigMap {
	object := &corev1.ConfigMap{ObjectMeta: space.Meta(name)}
	object.Finalizers = finalizers
	space.Create(object)
	return object
}

func finalizersOf(space *story.Space, name string) []string {
	return story.Get[corev1.ConfigMap](space.Cluster, space.Name, name).Finalizers
}

func TestARestoredNamespaceWithInFlightFinalizersCanBeDeleted(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	shop.NewClaim("orders").Write("monday")
	guarded(shop, "orphaning", "orphan")
	backup := shop.Backup()
	// Written into the backup, since the live controllers would take some of them off at once.
	backup.Tamper("persistentvolumeclaims", "orders", func(claim *unstructured.Unstructured) {
		claim.SetFinalizers(append(claim.GetFinalizers(), inFlight...))
	})

	twin := shop.Velero.Space(story.Unique("twin"))
	log := backup.Restore("--namespace-mappings", shop.Name+":"+twin.Name).Log()
	claim := twin.Claim("orders").Object()
	require.Equal(t, []string{"kubernetes.io/pvc-protection"}, claim.Finalizers)
	require.Subset(t, strings.Split(claim.Annotations["holdfast.dev/removed-finalizers"], ","), inFlight)
	require.Contains(t, log, "ConfigMap "+twin.Name+"/orphaning loses the stale finalizer orphan: it guarded an operation")
	require.Empty(t, finalizersOf(twin, "orphaning"))
	twin.Delete()
}

func TestFinalizersFollowTheirOwnersAndTheConfiguration(t *testing.T) {
	t.Parallel()
	// While a CRD is missing, it spoils the backups of every Velero that has seen it.
	cluster := story.NewCluster(t)
	widgets := cluster.InstallCRD("widgets.example.com", "Widget")
	velero := cluster.NewVelero(lab.VeleroOptions{})
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: velero.Install.Namespace, Name: "holdfast"}, Data: map[string]string{
		"strip":  "\ufeff# ours\r\n  acme.example.com/*,\r\n",
		"keep":   "- acme.example.com/precious\n- noobaa.io/graceful*",
		"owners": "gadgets.example.com/*: gadgets.example.com",
	}}
	cluster.Create(settings)
	shop := velero.NewNamespace()
	staying := []string{"ceph.rook.io/disaster-protection", "example.com/unknown", "kubevirt.io/guard", "acme.example.com/precious", "noobaa.io/graceful_finalizer"}
	all := append([]string{"noobaa.io/finalizer", "acme.example.com/cheap", "gadgets.example.com/cleanup"}, staying...)
	guarded(shop, "guarded", all...)
	shop.Apply(`{apiVersion: widgets.example.com/v1, kind: Widget, metadata: {namespace: %s, name: widget, finalizers: [example.com/widget]}}`, shop.Name)
	shop.Apply(`{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {namespace: %s, name: vm}, spec: {dataVolumeTemplates: [
  {metadata: {name: a, annotations: {%s: "true"}}, spec: {source: {snapshot: {namespace: %[1]s}}}}, {metadata: {name: b}}]}}`, shop.Name, cdimodel.DeleteAfterCompletion)
	backup := shop.Backup()

	twin := backup.RestoreBeside(shop)
	require.Equal(t, staying, finalizersOf(twin, "guarded"))
	require.Equal(t, []string{"example.com/widget"}, twin.Custom("widgets.example.com/v1", "Widget", "widget").GetFinalizers())
	require.Equal(t, "false false "+twin.Name, twin.Must("kubectl", "-n", twin.Name, "get", "virtualmachine", "vm", "-o",
		`jsonpath={.spec.dataVolumeTemplates[*].metadata.annotations.cdi\.kubevirt\.io/storage\.deleteAfterCompletion} {.spec.dataVolumeTemplates[0].spec.source.snapshot.namespace}`))

	for _, space := range []*story.Space{shop, twin} {
		space.Patch(space.Custom("widgets.example.com/v1", "Widget", "widget"), `{"metadata":{"finalizers":null}}`)
	}
	cluster.Must("kubectl", "delete", "crd", widgets)
	require.Empty(t, backup.RestoreBeside(shop).Custom("widgets.example.com/v1", "Widget", "widget").GetFinalizers(), "the restore had to create the CRD")

	cluster.Patch(settings, `{"data":{"keep":null,"kepe":"acme.example.com/precious"}}`)
	twin = velero.Space(story.Unique("twin"))
	require.Contains(t, backup.FailToRestore("--namespace-mappings", shop.Name+":"+twin.Name), "ConfigMap "+velero.Install.Namespace+`/holdfast: key "kepe" is unknown`)
	require.Equal(t, all, finalizersOf(twin, "guarded"), "a configuration that cannot be read removes nothing")
}

type finalizerReport struct {
	Items []struct {
		Name, Finalizer, Owner, Reason string
		Stale, Removed                 bool
	}
	SilentAPIs []struct{ API string }
}

func (r finalizerReport) stale() map[string]bool {
	stale := map[string]bool{}
	for _, item := range r.Items {
		stale[item.Name+" "+item.Finalizer] = item.Stale
	}
	return stale
}

func TestTheCLIExplainsAStuckDeletionAndRemovesOnlyWhatIsStale(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	require.Contains(t, shop.Must("holdfast", "finalizers", shop.Name), "No object is waiting")
	shop.NewClaim("busy").Write("monday")
	shop.Faults(csidriver.Faults{NotReady: true})
	shop.StartSnapshot("slow", "busy")
	busy := story.Await(shop.Cluster, shop.Name, "busy", func(claim *corev1.PersistentVolumeClaim) bool { return slices.Contains(claim.Finalizers, inFlight[0]) })
	idle := shop.NewClaim("idle", func(claim client.Object) { claim.SetFinalizers(inFlight[:2]) }).Write("monday").Object()
	unknown := guarded(shop, "mixed", "noobaa.io/finalizer", "example.com/unknown")
	guarded(shop, "alive", "noobaa.io/finalizer")
	for _, object := range []client.Object{busy, idle, unknown} {
		require.NoError(t, shop.Client.Delete(t.Context(), object))
	}

	story.Eventually(t, func(c require.TestingT) {
		explained := shop.Try("", "holdfast", "finalizers", shop.Name, "-o", "json")
		require.Equal(c, 1, explained.Code)
		require.Equal(c, map[string]bool{
			"busy " + inFlight[0]: false, "idle " + inFlight[0]: true, "idle " + inFlight[1]: true, "mixed noobaa.io/finalizer": true, "mixed example.com/unknown": false,
		}, decode[finalizerReport](t, explained.Stdout).stale())
	})
	require.Regexp(t, shop.Name+" +PersistentVolumeClaim/busy .* the snapshot controller +no +VolumeSnapshot slow of it is not ready yet", shop.Try("", "holdfast", "finalizers", "-A").Stdout)
	shop.Try("", "holdfast", "finalizers", shop.Name, "--remove-stale", "--dry-run")
	require.Equal(t, 2, shop.Try("no\n", "holdfast", "finalizers", shop.Name, "--remove-stale").Code)
	require.Len(t, finalizersOf(shop, "mixed"), 2)

	require.Equal(t, 1, shop.Try("y\n", "holdfast", "finalizers", shop.Name, "--remove-stale").Code, "some are left")
	require.Nil(t, shop.Claim("idle").Object())
	require.Contains(t, shop.Claim("busy").Object().Finalizers, inFlight[0])
	require.Equal(t, []string{"example.com/unknown"}, finalizersOf(shop, "mixed"))
	require.Equal(t, []string{"noobaa.io/finalizer"}, finalizersOf(shop, "alive"))
}

// An API that does not answer, or a missing CRD, would disturb every other scenario, so these have a cluster of their own.
func TestAClusterThatLacksThings(t *testing.T) {
	t.Parallel()
	cluster := story.NewCluster(t)
	crds := []string{"datavolumes.cdi.kubevirt.io", "volumesnapshots.snapshot.storage.k8s.io", "volumesnapshotcontents.snapshot.storage.k8s.io", "volumesnapshotclasses.snapshot.storage.k8s.io"}
	classes := cluster.Must("kubectl", "get", "volumesnapshotclasses", "-o", "json")
	definitions := cluster.Must("kubectl", append([]string{"get", "crd", "-o", "json"}, crds...)...)
	cluster.Must("kubectl", append([]string{"delete", "crd"}, crds...)...)
	controller, err := cluster.Run("controller", "holdfast", "controller")
	require.NoError(t, err)
	t.Cleanup(controller.Kill)
	shop := cluster.NewVelero(lab.VeleroOptions{}).NewNamespace()
	shop.NewClaim("orders").Write("monday")
	guarded(shop, "guarded", "cdi.kubevirt.io/dataVolumeFinalizer")

	bare := shop.StartBackup().Await()
	require.Equal(t, velerov1.BackupPhaseCompleted, bare.Status.Phase)
	require.Contains(t, bare.Describe(), "/orders has no data in this backup: this cluster has no VolumeSnapshot CRDs")
	require.Empty(t, finalizersOf(bare.RestoreBeside(shop), "guarded"))
	require.Contains(t, shop.Must("holdfast", "snapshots", "list"), "No snapshots")
	bare.Delete()

	cluster.Apply("%s", definitions)
	story.Eventually(t, func(t require.TestingT) {
		require.Zero(t, cluster.Try("", "kubectl", "get", strings.Join(crds, ",")).Code)
	})
	cluster.Apply("%s", classes)
	// The snapshot controller and the sidecar take a while to notice the CRDs themselves.
	shop.Snapshot("nightly", "orders")
	backup := shop.Backup()
	require.Equal(t, "monday", backup.RestoreBeside(shop).Claim("orders").Read())
	backup.LoseTarball()
	backup.Delete()
	story.Eventually(t, func(t require.TestingT) { require.Len(t, shop.Stored(), 1, "the controller came on without a restart") })

	cluster.Apply(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.noobaa.io},
  spec: {group: noobaa.io, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: gone, name: gone}}}`)
	require.NoError(t, cluster.Client.Delete(t.Context(), guarded(shop, "waiting", "noobaa.io/finalizer")))
	story.Eventually(t, func(c require.TestingT) {
		report := decode[finalizerReport](t, shop.Try("", "holdfast", "finalizers", shop.Name, "-o", "json").Stdout)
		require.Equal(c, []struct{ API string }{{"noobaa.io/v1"}}, report.SilentAPIs)
		require.Equal(c, map[string]bool{"waiting noobaa.io/finalizer": false}, report.stale(), "an owner that does not answer is still installed")
	})
}
