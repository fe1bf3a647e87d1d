package scenarios

import (
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/e2e/cdimodel"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

const unmanaged = "holdfast.dev/mode= Unmanaged"

func annotated(key, value string) story.Option {
	return story.Annotations(map[string]string{"holdfast.dev/" + key: value})
}

func TestUnmanagedAndDisabledAtBackup(t *testing.T) {
	t.Parallel()
	shop := twoApps(t)
	shop.NewClaim("c", annotated("mode", "Unmanaged")).Write("c")
	shop.Snapshot("c", "c", annotated("mode", "unmanaged"))
	shop.NewClaim("d", annotated("mode", "unmanged")).Write("d")
	backup := &story.Backup{Velero: shop.Velero, Name: story.Unique("backup")}
	shop.Create(&velerov1.Backup{
		ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: backup.Name, Annotations: map[string]string{
			"holdfast.dev/disabled-resources": "- kind: pvc\r\n  name: a*\r\n- {kind: VolumeSnapshot, name: b, namespace: shop-*}",
		}},
		Spec: velerov1.BackupSpec{IncludedNamespaces: []string{shop.Name}},
	})
	description := backup.Await().Describe()
	require.Equal(t, 3, backup.Status.Warnings, description)
	require.Contains(t, description, "/a has no data in this backup: disabled-resources lists it")
	require.Contains(t, description, "/c has no data in this backup: it is annotated unmanaged")
	require.Contains(t, description, `/d is backed up as usual: holdfast.dev/mode is "unmanged"`)
	twin := shop.Velero.Space(story.Unique("twin"))
	require.Contains(t, backup.FailToRestore("--namespace-mappings", shop.Name+":"+twin.Name), "PersistentVolumeClaim "+twin.Name+"/d: holdfast.dev/mode")
	requireRestored(twin, ",b,,d", "a")

	before := shop.Stored()
	schedule := story.Unique("schedule")
	shop.Velero.CLI("schedule", "create", schedule, "--schedule=@every 24h", "--paused", "--include-namespaces", shop.Name)
	shop.Must("kubectl", "-n", "velero", "annotate", "schedule", schedule, unmanaged)
	scheduled := &story.Backup{Velero: shop.Velero, Name: story.Unique("backup")}
	shop.Velero.CLI("backup", "create", scheduled.Name, "--from-schedule", schedule)
	require.Contains(t, scheduled.Await().Describe(), "/b has no data in this backup: Backup "+scheduled.Name+" is unmanaged")
	shop.Must("kubectl", "annotate", "namespace", shop.Name, unmanaged)
	require.Contains(t, shop.StartBackup().Await().Describe(), "/b has no data in this backup: its namespace is unmanaged")
	require.ElementsMatch(t, before, shop.Stored())

	backup.Delete()
	require.Len(t, shop.Stored(), 3, "no override stops a release")
}

func TestAnUnmanagedRestoreIsStockVeleroWithAWarning(t *testing.T) {
	t.Parallel()
	shop, _ := shopWithHistory(story.SharedVelero(t))
	guarded(shop, "guarded", "orphan")
	twin := shop.Velero.Space(story.Unique("twin"))
	restore := shop.Backup().Restore("--namespace-mappings", shop.Name+":"+twin.Name, "--annotations", unmanaged)
	require.Regexp(t, "(?s)Warnings:.*"+twin.Name+"/orders comes back without data from the backup: Restore "+restore.Name+" is unmanaged", restore.Describe())
	requireRestored(twin, "", "")
	require.Equal(t, []string{"orphan"}, finalizersOf(twin, "guarded"))
}

func TestPatchesApplyAfterTheFixesAndIgnoreFieldsAfterThem(t *testing.T) {
	t.Parallel()
	shop := story.Namespace(t)
	const relabel = `[{"op":"add","path":"/metadata/labels/restored","value":"yes"},{"op":"replace","path":"/metadata/labels/app","value":"patched"}`
	both := func(patch, ignored string) story.Option {
		return story.Annotations(map[string]string{"holdfast.dev/patch": patch, "holdfast.dev/ignore-fields": ignored})
	}
	shop.NewClaim("orders", appA, both(relabel+`,{"op":"replace","path":"/spec/resources/requests/storage","value":"2Gi"},]`, " /metadata/labels/app, ")).Write("monday")
	shop.Snapshot("nightly", "orders", appA, both(relabel+"]", ""))
	shop.NewClaim("pinned", annotated("ignore-fields", "/spec/dataSource")).Write("monday")
	pinned := &corev1.ConfigMap{ObjectMeta: shop.Meta("pinned")}
	pinned.Finalizers, pinned.Annotations = []string{"orphan"}, map[string]string{"holdfast.dev/ignore-fields": "/metadata/finalizers"}
	shop.Create(pinned)
	collectGarbage(shop)
	newDisk(shop, "disk", "Succeeded")
	shop.Patch(dataVolume(shop, "disk"), `{"metadata":{"annotations":{"holdfast.dev/ignore-fields":"/metadata/annotations/cdi.kubevirt.io~1storage.deleteAfterCompletion",
		"holdfast.dev/patch":"- {op: add, path: /spec/priorityClassName, value: high}"}}}`)

	twin := shop.Velero.Space(story.Unique("twin"))
	description := shop.Backup().Restore("--namespace-mappings", shop.Name+":"+twin.Name).Describe()
	orders := twin.Claim("orders")
	require.Equal(t, "monday", orders.Read())
	require.Subset(t, orders.Object().Labels, map[string]string{"app": "a", "restored": "yes"})
	require.Equal(t, "2Gi", orders.Object().Spec.Resources.Requests.Storage().String())
	require.Equal(t, map[string]string{"app": "patched", "restored": "yes"}, twin.VolumeSnapshot("nightly").Labels)
	require.Equal(t, []string{"orphan"}, finalizersOf(twin, "pinned"))
	require.Equal(t, "true", dataVolume(twin, "disk").GetAnnotations()[cdimodel.DeleteAfterCompletion])
	require.Subset(t, dataVolume(twin, "disk").Object["spec"], map[string]any{"priorityClassName": "high"})
	require.Empty(t, twin.Claim("pinned").Read())
	require.Contains(t, description, "/pinned comes back without data from the backup: holdfast.dev/ignore-fields pins its source")
}

func TestATenantsPatchCannotSteerTheRestore(t *testing.T) {
	t.Parallel()
	victim, _ := shopWithHistory(story.SharedVelero(t))
	tenant := story.Namespace(t)
	attempts := map[string]struct{ patch, refusal string }{
		"volume":  {`[{"op":"add","path":"/spec/volumeName","value":"` + victim.Claim("orders").Volume().Name + `"}]`, "it may not change /spec/volumeName"},
		"source":  {`[{"op":"replace","path":"/spec/dataSource/name","value":"other"}]`, "it may not change /spec/dataSource"},
		"state":   {`[{"op":"add","path":"/metadata/annotations/holdfast.dev~1claim","value":"x"}]`, "it may not change /metadata/annotations/holdfast.dev/claim"},
		"invalid": {`[{"op":"replace","path":"/spec/accessModes","value":["Sideways"]}]`, `PersistentVolumeClaim "invalid" is invalid`},
	}
	for name, attempt := range attempts {
		tenant.NewClaim(name, annotated("patch", attempt.patch)).Write(name)
	}
	tenant.Snapshot("nightly", "volume", annotated("patch", `[{"op":"replace","path":"/spec/source","value":{"volumeSnapshotContentName":"`+victim.Content("nightly").Name+`"}}]`))
	tenant.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {namespace: %s, name: role, annotations: {holdfast.dev/patch: '[{"op":"add","path":"/rules","value":[]}]'}}}`, tenant.Name)

	twin := tenant.Velero.Space(story.Unique("twin"))
	description := tenant.Backup().FailToRestore("--namespace-mappings", tenant.Name+":"+twin.Name)
	for name, attempt := range attempts {
		require.Contains(t, description, twin.Name+"/"+name+": holdfast.dev/patch is refused: "+attempt.refusal)
		require.Equal(t, name, twin.Claim(name).Read())
	}
	require.Contains(t, description, "VolumeSnapshot "+twin.Name+"/nightly: holdfast.dev/patch is refused: it may not change /spec/source")
	require.Contains(t, description, "Role "+twin.Name+"/role: holdfast.dev/patch is refused: only a claim")
	require.Equal(t, "volume", twin.Clone("nightly").Read())
}
