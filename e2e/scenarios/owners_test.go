package scenarios

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

const databaseCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: databases.owners.example.com},
  spec: {group: owners.example.com, scope: Namespaced, names: {plural: databases, kind: Database}, versions: [{name: v1, served: true, storage: true,
    subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func database(shop *story.Space, name string) *unstructured.Unstructured {
	return shop.Custom("owners.example.com/v1", "Database", name)
}

func newDatabase(shop *story.Space, name, metadata string) metav1.OwnerReference {
	shop.Apply(`{apiVersion: owners.example.com/v1, kind: Database, metadata: {namespace: %s, name: %s, %s}}`, shop.Name, name, metadata)
	return shop.ReferenceTo(database(shop, name))
}

// ownersOf returns the references of an object, which must exist.
func ownersOf(shop *story.Space, object string) []metav1.OwnerReference {
	shop.T.Helper()
	return decode[metav1.PartialObjectMetadata](shop.T, shop.Must("kubectl", "-n", shop.Name, "get", object, "-o", "json")).OwnerReferences
}

func requireOwner(shop *story.Space, owner client.Object, children ...string) {
	shop.T.Helper()
	for _, child := range children {
		require.Equal(shop.T, []metav1.OwnerReference{shop.ReferenceTo(owner)}, ownersOf(shop, child), child)
	}
}

func requireOwnerless(shop *story.Space, objects ...string) {
	shop.T.Helper()
	for _, object := range objects {
		require.Empty(shop.T, ownersOf(shop, object), object)
	}
}

func podsOfApp(name string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	labels := map[string]string{"app": name}
	return &metav1.LabelSelector{MatchLabels: labels}, corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: story.PodSpec()}
}

func TestACustomResourceGetsItsChildrenBack(t *testing.T) {
	t.Parallel()
	cluster := story.Shared(t)
	cluster.Apply(databaseCRD)
	cluster.Must("kubectl", "wait", "--for=condition=Established", "crd/databases.owners.example.com")
	velero := cluster.NewVelero(lab.VeleroOptions{})
	shop := velero.NewNamespace()
	toDatabase := newDatabase(shop, "main", `annotations: {velero.io/restore-status: "true"}`)
	shop.Must("kubectl", "-n", shop.Name, "patch", "databases.owners.example.com/main", "--subresource=status", "--type=merge", "-p", `{"status":{"clusterId":"first"}}`)
	owned := story.OwnedBy(toDatabase)

	// Velero restores a Secret, a Service and a snapshot before a Database, and a StatefulSet after it.
	shop.CreateWith(&corev1.Secret{ObjectMeta: shop.Meta("password")}, owned)
	shop.CreateWith(&corev1.Service{ObjectMeta: shop.Meta("db"), Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}}, owned)
	set := &appsv1.StatefulSet{ObjectMeta: shop.Meta("db"), Spec: appsv1.StatefulSetSpec{Replicas: new(int32(0)), VolumeClaimTemplates: []corev1.PersistentVolumeClaim{
		{ObjectMeta: metav1.ObjectMeta{Name: "data", OwnerReferences: []metav1.OwnerReference{toDatabase}}, Spec: story.ClaimSpec()},
	}}}
	set.Spec.Selector, set.Spec.Template = podsOfApp("db")
	shop.CreateWith(set, owned)
	shop.NewClaim("orders", owned).Write("monday")
	shop.Snapshot("nightly", "orders", owned)
	children := []string{"secret/password", "service/db", "statefulset/db", "volumesnapshot/nightly"}

	shop.CreateWith(shop.Pod("tool"), owned)
	shop.CreateWith(&corev1.Secret{ObjectMeta: shop.Meta("unmanaged")}, owned, story.Annotations(map[string]string{"holdfast.dev/mode": "unmanaged"}))
	shop.CreateWith(&corev1.Secret{ObjectMeta: shop.Meta("ignored")}, owned, story.Annotations(map[string]string{"holdfast.dev/ignore-fields": "/metadata/ownerReferences"}))
	shop.CreateWith(&corev1.Secret{ObjectMeta: shop.Meta("stray")}, story.OwnedBy(newDatabase(shop, "absent", `labels: {velero.io/exclude-from-backup: "true"}`)))
	account := &corev1.ServiceAccount{ObjectMeta: shop.Meta("robot")}
	shop.Create(account)
	shop.CreateWith(&corev1.Secret{ObjectMeta: shop.Meta("token")}, story.OwnedBy(shop.ReferenceTo(account)))
	leftAlone := []string{"pod/tool", "secret/unmanaged", "secret/ignored", "secret/stray"}
	const strayNote = "/stray does not get its owner back: Database absent is not in this restore"
	backup := shop.Backup()

	twin := velero.Space(story.Unique("twin"))
	restore := backup.Restore("--namespace-mappings", shop.Name+":"+twin.Name)
	requireOwner(twin, database(twin, "main"), children...)
	requireOwnerless(twin, append(leftAlone, "pvc/orders")...)
	require.Contains(t, restore.Describe(), "Secret "+twin.Name+strayNote)
	require.Contains(t, restore.Log(), "Secret "+twin.Name+strayNote)
	require.Equal(t, map[string]any{"clusterId": "first"}, database(twin, "main").Object["status"])

	twin.Must("kubectl", "-n", twin.Name, "scale", "statefulset/db", "--replicas=1")
	require.NotNil(t, twin.Claim("data-db-0").Volume(), "a claim from the template lives to get a volume")
	requireOwnerless(twin, "pvc/data-db-0")

	twin.Remove(database(twin, "main"))
	twin.Must("kubectl", append([]string{"-n", twin.Name, "wait", "--for=delete", "--timeout=3m"}, children...)...)
	requireOwnerless(twin, leftAlone...)
	require.Equal(t, "monday", twin.Claim("orders").Read())
	requireOwner(shop, database(shop, "main"), children...)

	// A drill restores no Database, and relinks only the Secret token.
	require.Contains(t, shop.Must("holdfast", "drill", shop.Name, "--from-backup", backup.Name, "--velero-namespace", velero.Install.Namespace, "-o", "json"), `"passed"`)

	// The claim comes from the trash, before the Restore that brings its owner.
	cluster.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: velero.Install.Namespace, Name: "holdfast"}, Data: map[string]string{
		"relink-also": "databases.owners.example.com", "relink-except": "svc, Pod",
	}})
	shop.Must("holdfast", "protect", shop.Name, "--for", "7d")
	shop.Claim("orders").Write("tuesday")
	shop.Delete()
	report := recovers(shop, 0)
	require.Equal(t, "tuesday", shop.Claim("orders").Read())
	requireOwner(shop, database(shop, "main"), "pvc/orders", "secret/password", "statefulset/db", "volumesnapshot/nightly")
	requireOwnerless(shop, append(leftAlone, "service/db")...)
	require.Equal(t, "monday", shop.Clone("nightly").Read())
	require.Contains(t, report.Warnings, "Secret "+shop.Name+strayNote)

	// The plugin is killed after the Secrets, which wait for their owner.
	again := velero.NewNamespace()
	gate := again.NewGate(admissionv1.Create, "services")
	restore = backup.StartRestore("--include-resources=secrets,services,databases.owners.example.com", "--namespace-mappings", shop.Name+":"+again.Name)
	gate.AwaitRequest()
	require.True(t, velero.KillPlugin())
	gate.Open()
	require.Contains(t, restore.Ends(velerov1.RestorePhasePartiallyFailed).Describe(), "plugin was restarted while restored objects waited for their owners")
	require.Contains(t, restore.Log(), "Secret "+again.Name+"/password waits for its owner")
}

func TestRelinkingDeletesNothingAndHidesNothing(t *testing.T) {
	t.Parallel()
	shop, bank := story.Namespace(t), story.Namespace(t)
	// Each Secret is owned by the ConfigMap of its name.
	for _, name := range []string{"deleted", "namesake", "slow", "refused"} {
		owner := &corev1.ConfigMap{ObjectMeta: shop.Meta(name)}
		shop.Create(owner)
		shop.CreateWith(&corev1.Secret{ObjectMeta: shop.Meta(name)}, story.OwnedBy(shop.ReferenceTo(owner)))
	}
	vault := &corev1.ConfigMap{ObjectMeta: bank.Meta("vault")}
	bank.Create(vault)
	tier := map[string]string{"tier": "db"}
	bank.NewClaim("ledger", story.Labels(tier)).Write("monday")
	bank.GroupSnapshot("weekly", tier, story.OwnedBy(bank.ReferenceTo(vault)))
	shop.Create(&corev1.Secret{ObjectMeta: shop.Meta("forged")})
	web := &appsv1.Deployment{ObjectMeta: shop.Meta("web")}
	web.Spec.Selector, web.Spec.Template = podsOfApp("web")
	shop.Create(web)
	story.Await(shop.Cluster, shop.Name, "web", func(web *appsv1.Deployment) bool { return web.Status.Replicas == 1 })
	backup := shop.Backup("--include-namespaces", shop.Name+","+bank.Name)
	// Written into the backup, since the garbage collector would delete the live Secret.
	backup.Tamper("secrets", "forged", func(secret *unstructured.Unstructured) { story.OwnedBy(bank.ReferenceTo(vault))(secret) })

	twin := story.Namespace(t)
	twin.Create(&corev1.ConfigMap{ObjectMeta: twin.Meta("namesake")})
	var failedOnce atomic.Bool
	twin.BeforeAdoption("secrets", func(name string) admission.Response {
		switch {
		case name == "deleted":
			// The plugin has read the owner, and its write is under way.
			assert.NoError(t, client.IgnoreNotFound(twin.Client.Delete(context.Background(), &corev1.ConfigMap{ObjectMeta: twin.Meta(name)})))
		case name == "slow" && !failedOnce.Swap(true):
			return admission.Errored(http.StatusInternalServerError, errors.New("not up yet"))
		case name == "refused":
			return admission.Denied("no adoptions here")
		}
		return admission.Allowed("")
	})
	// Mapped to one namespace, the forged reference names an object that is there.
	restore := backup.StartRestore("--namespace-mappings", shop.Name+":"+twin.Name+","+bank.Name+":"+twin.Name).Ends(velerov1.RestorePhasePartiallyFailed)
	requireOwnerless(twin, "secret/deleted", "secret/namesake", "secret/refused", "secret/forged")
	requireOwner(twin, story.Get[corev1.ConfigMap](twin.Cluster, twin.Name, "slow"), "secret/slow")
	require.True(t, failedOnce.Load())
	requireOwner(twin, story.Get[corev1.ConfigMap](twin.Cluster, twin.Name, "vault"), "volumegroupsnapshot/weekly")
	require.Equal(t, 1, restore.Status.RestoreItemOperationsFailed)
	described := restore.Describe()
	require.Regexp(t, "/refused was restored, but did not get its owner ConfigMap refused back: .*no adoptions here", described)
	require.Contains(t, described, "/deleted does not get its owner back: ConfigMap "+twin.Name+"/deleted was not made, or has been deleted since")
	require.Contains(t, described, "/namesake does not get its owner back: this restore did not make the ConfigMap")
	require.Contains(t, described, "/forged does not get its owner back: its reference to ConfigMap vault has the UID of an object with another name or namespace")

	// Kubernetes' own children, and those whose owner's kind is left out, need no operation.
	plain := shop.Velero.Space(story.Unique("twin"))
	restore = backup.Restore("--include-namespaces="+shop.Name, "--exclude-resources=configmaps", "--namespace-mappings", shop.Name+":"+plain.Name)
	require.Zero(t, restore.Status.RestoreItemOperationsAttempted)
	require.Contains(t, restore.Log(), "Secret "+plain.Name+"/slow does not get its owner back: ConfigMap slow is not in this restore")
}
