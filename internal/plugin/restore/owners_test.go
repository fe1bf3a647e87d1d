package restore

import (
	"fmt"
	"testing"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta/testrestmapper"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-dev/holdfast/internal/config"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/plugin"
	"github.com/holdfast-dev/holdfast/internal/plugin/scope"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

const (
	archivedOwner = `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: main, uid: old-main}}`
	toOldOwner    = `ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: main, uid: old-main}]`
	archivedChild = `{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: key, uid: old-key, ` + toOldOwner + `}}`
)

func runningRestore(name string) *velerov1.Restore {
	return &velerov1.Restore{
		ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: name},
		Spec:       velerov1.RestoreSpec{BackupName: "nightly", ItemOperationTimeout: metav1.Duration{Duration: time.Hour}},
		Status:     velerov1.RestoreStatus{Phase: velerov1.RestorePhaseInProgress},
	}
}

func sessionForOwners(t *testing.T, restore *velerov1.Restore, data map[string]string, live ...client.Object) *Session {
	log, _ := test.NewNullLogger()
	scheme := kube.NewScheme()
	host := &plugin.Host{Log: log, Client: fake.NewClientBuilder().WithScheme(scheme).WithRESTMapper(testrestmapper.TestOnlyStaticRESTMapper(scheme)).WithObjects(live...).Build()}
	host.Config, _ = config.Parse(data)
	s := NewSession(t.Context(), host, restore)
	read := &settings{backup: &velerov1.Backup{}, filter: &filters.Filter{}, scope: scope.New(s.Host, "Restore", restore)}
	s.settings = func() (*settings, error) { return read, nil }
	return s
}

// offer hands a session an item as Velero does, and returns it with its operation.
func offer(t *testing.T, s *Session, manifest string) (*unstructured.Unstructured, string) {
	archived := &unstructured.Unstructured{}
	require.NoError(t, yaml.Unmarshal([]byte(manifest), archived))
	item := archived.DeepCopy()
	item.SetUID("")
	item.SetOwnerReferences(nil)
	result, err := s.Item(t.Context(), item, archived)
	require.NoError(t, err)
	return item, result.Operation
}

func TestOnlySomethingToRelinkAddsAnOperation(t *testing.T) {
	madeBy := func(restore string) *corev1.Secret {
		return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "key", Labels: map[string]string{velerov1.RestoreNameLabel: restore}}}
	}
	recovering := func(name, backup string) *velerov1.Restore {
		restore := runningRestore(name)
		restore.Labels, restore.Spec.BackupName = map[string]string{keys.RecoveryOf: "shop"}, backup
		return restore
	}
	unmanaged := runningRestore("now")
	unmanaged.Annotations = map[string]string{keys.Mode: "unmanaged"}
	for name, c := range map[string]struct {
		restore *velerov1.Restore
		data    map[string]string
		live    []client.Object
		links   bool
	}{
		"by default":                         {restore: runningRestore("now"), links: true},
		"turned off":                         {restore: runningRestore("now"), data: map[string]string{"relink": "off"}},
		"a mistyped key":                     {restore: runningRestore("now"), data: map[string]string{"relink-skip": "Secret"}},
		"an unmanaged Restore":               {restore: unmanaged},
		"another restore made the child":     {restore: runningRestore("now"), live: []client.Object{madeBy("earlier"), runningRestore("earlier")}},
		"the recovery's first run made it":   {restore: recovering("now", "nightly"), live: []client.Object{madeBy("earlier"), recovering("earlier", "nightly")}, links: true},
		"a recovery from another backup did": {restore: recovering("now", "nightly"), live: []client.Object{madeBy("earlier"), recovering("earlier", "weekly")}},
	} {
		t.Run(name, func(t *testing.T) {
			s := sessionForOwners(t, c.restore, c.data, c.live...)
			_, ofOwner := offer(t, s, archivedOwner)
			_, ofChild := offer(t, s, archivedChild)
			require.Empty(t, ofOwner)
			require.Equal(t, c.links, ofChild != "", ofChild)
			require.NotContains(t, ofChild, "old-main")
		})
	}
}

func TestOnlyTheProcessThatSawTheItemsTakesTheRollCall(t *testing.T) {
	s := sessionForOwners(t, runningRestore("now"), nil)
	_, rollCall := offer(t, s, archivedChild)
	_, later := offer(t, s, `{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: db, `+toOldOwner+`}}`)
	require.Empty(t, later, "one roll call serves all")
	ask := func(s *Session) (description, failure string) {
		progress, err := s.Progress(t.Context(), rollCall)
		require.NoError(t, err)
		require.True(t, progress.Completed, "a missing owner is not waited for")
		return progress.Description, progress.Err
	}
	description, failure := ask(s)
	const note = "%s does not get its owner back: ConfigMap main is not in this restore"
	require.Equal(t, fmt.Sprintf(note+"; "+note, "Secret shop/key", "Service shop/db"), description)
	require.Empty(t, failure)

	_, failure = ask(sessionForOwners(t, runningRestore("now"), nil))
	require.Contains(t, failure, "plugin was restarted")

	polled := runningRestore("now")
	polled.Status.Phase = velerov1.RestorePhaseWaitingForPluginOperations
	_, failure = ask(sessionForOwners(t, polled, nil))
	require.Empty(t, failure, "each later poll has a process of its own")
}

func TestARollCallThatSharesItsOperationIsAskedForAgain(t *testing.T) {
	l := relinking{process: "this", waited: true}
	ops := []operation{{Snapshots: []string{"nightly"}}, {Claim: "orders"}, {}, {}}
	var asked []string
	for i := range ops {
		l.askForRollCall(&ops[i])
		asked = append(asked, ops[i].RollCall)
	}
	require.Equal(t, []string{"this", "", "this", ""}, asked)
}

func TestWhenAClaimTemplateKeepsItsOwner(t *testing.T) {
	const set = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {namespace: shop, name: db, annotations: {%s}}, spec: {volumeClaimTemplates: [{metadata: {` + toOldOwner + `}}]}}`
	original := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "main", UID: "old-main"}}
	restored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "main", UID: "new-main"}}
	for name, c := range map[string]struct {
		owner       client.Object
		data        map[string]string
		annotations string
		keeps       bool
	}{
		"its owner has a new UID":     {owner: restored},
		"the ConfigMap has a mistake": {owner: restored, data: map[string]string{"relink": "of"}},
		"its very owner is there":     {owner: original, keeps: true},
		"relinking is off":            {owner: restored, data: map[string]string{"relink": "off"}, keeps: true},
		"the field is ignored":        {owner: restored, annotations: keys.IgnoreFields + ": /spec/volumeClaimTemplates", keeps: true},
	} {
		t.Run(name, func(t *testing.T) {
			item, _ := offer(t, sessionForOwners(t, runningRestore("now"), c.data, c.owner), fmt.Sprintf(set, c.annotations))
			templates, _, _ := unstructured.NestedSlice(item.Object, "spec", "volumeClaimTemplates")
			_, kept, _ := unstructured.NestedSlice(templates[0].(map[string]any), "metadata", "ownerReferences")
			require.Equal(t, c.keeps, kept)
		})
	}
}
