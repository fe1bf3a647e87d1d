package drillresults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

func march(day, hour, minute, second int) time.Time {
	return time.Date(2026, 3, day, hour, minute, second, 0, time.UTC)
}

func cluster(objects ...client.Object) client.WithWatch {
	return fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(objects...).Build()
}

func sample(t *testing.T) *corev1.ConfigMap {
	text, err := os.ReadFile("testdata/v1.yaml")
	require.NoError(t, err)
	object := &corev1.ConfigMap{}
	require.NoError(t, yaml.UnmarshalStrict(text, object))
	return object
}

func read(t *testing.T, c client.Reader) History {
	history, err := Read(t.Context(), c, "velero")
	require.NoError(t, err)
	return history
}

func nightly(namespace string, night int) Result {
	return Result{ID: fmt.Sprint("night", night), Namespace: namespace, Ended: march(3+night, 3, 18, 0), Outcome: Passed}
}

func configMaps(t *testing.T, c client.Reader) []corev1.ConfigMap {
	var all corev1.ConfigMapList
	require.NoError(t, c.List(t.Context(), &all))
	return all.Items
}

func TestTheStoredSampleOpensWhole(t *testing.T) {
	history := read(t, cluster(sample(t)))
	own := Result{
		ID: "b2c4d6f8g9", Namespace: "shop", Started: march(2, 9, 0, 0), Ended: march(2, 9, 0, 40), Outcome: Passed, MechanismOnly: true,
		Backup: "holdfast-drill-b2c4d6f8g9", BackupTaken: march(2, 9, 0, 1), RecoverySeconds: 2.5, DataAgeSeconds: 3, Claims: 2, Snapshots: 1, BytesRead: true,
	}
	tooOld := Result{
		ID: "5svf76vb9k", Namespace: "shop", Started: march(2, 3, 17, 0), Ended: march(2, 3, 18, 0), Outcome: Failed, Step: "read the backup", Reason: BackupTooOld,
		Backup: "nightly-20260227020000", BackupTaken: march(-1, 2, 0, 0), RecoverySeconds: 12, DataAgeSeconds: 263820, Claims: 2,
	}
	require.Equal(t, History{ByNamespace: map[string][]Result{"shop": {own, tooOld}}}, history)

	last, _ := history.Last("shop")
	require.Equal(t, own, last)
	require.False(t, last.ProvesBackup())
	last, _ = history.LastOfRealBackup("shop")
	require.Equal(t, "the backup was too old", last.Why())
	_, found := history.Last("blog")
	require.False(t, found)
}

func TestOnlyVelerosNamespaceIsBelieved(t *testing.T) {
	forged := sample(t)
	forged.Namespace = "shop"
	require.Empty(t, read(t, cluster(forged)).ByNamespace)
	_, err := Read(t.Context(), cluster(forged), "")
	require.ErrorContains(t, err, "was not named")
}

func TestTheNewestAreKeptInOneConfigMap(t *testing.T) {
	c := cluster()
	require.NoError(t, Add(t.Context(), c, "velero", nightly("blog", 0)))
	for night := range PerNamespace + 5 {
		require.NoError(t, Add(t.Context(), c, "velero", nightly("shop", night)))
	}
	history := read(t, c)
	require.Len(t, history.ByNamespace["shop"], PerNamespace)
	require.Equal(t, nightly("shop", PerNamespace+4), history.ByNamespace["shop"][0])
	require.Equal(t, nightly("shop", 5), history.ByNamespace["shop"][PerNamespace-1])
	require.Len(t, history.ByNamespace["blog"], 1)
	require.Len(t, configMaps(t, c), 2)
}

func TestNoResultIsLostToACrashOrToAnotherDrill(t *testing.T) {
	c := cluster(sample(t))
	crashing := interceptor.NewClient(c, interceptor.Funcs{Delete: func(context.Context, client.WithWatch, client.Object, ...client.DeleteOption) error {
		return errors.New("killed")
	}})
	require.ErrorContains(t, Add(t.Context(), crashing, "velero", nightly("shop", 1)), "killed")
	overtaken := interceptor.NewClient(c, interceptor.Funcs{Create: func(ctx context.Context, _ client.WithWatch, object client.Object, _ ...client.CreateOption) error {
		return errors.Join(Add(ctx, c, "velero", nightly("shop", 2)), c.Create(ctx, object))
	}})
	require.NoError(t, Add(t.Context(), overtaken, "velero", nightly("shop", 3)))
	require.Len(t, read(t, c).ByNamespace["shop"], 5)

	require.NoError(t, Add(t.Context(), c, "velero", nightly("shop", 4)))
	require.Len(t, read(t, c).ByNamespace["shop"], 6)
	require.Len(t, configMaps(t, c), 1)
}

func TestWhatCannotBeReadIsNamedAndLeftAlone(t *testing.T) {
	for name, test := range map[string]struct{ from, to, complaint string }{
		"too new":           {`"version":1`, `"version":2`, "Upgrade it"},
		"no JSON":           {`{"version"`, `"version"`, "damaged"},
		"another namespace": {`"namespace":"shop"`, `"namespace":"blog"`, "damaged"},
		"no such outcome":   {`"passed"`, `"fine"`, "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			object := sample(t)
			object.Data[dataKey] = strings.Replace(object.Data[dataKey], test.from, test.to, 1)
			c := cluster(object)
			require.NoError(t, Add(t.Context(), c, "velero", nightly("shop", 1)))
			history := read(t, c)
			require.Equal(t, []Result{nightly("shop", 1)}, history.ByNamespace["shop"])
			require.Len(t, history.Unreadable, 1)
			require.ErrorContains(t, history.Unreadable[0], test.complaint)
		})
	}
}

func TestTheNamespacesThatWereDrilledLongestAgoGoFirst(t *testing.T) {
	written := func(name, namespace string, day int) client.Object {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{
			Namespace: "velero", Name: name, Labels: map[string]string{keys.DrillResults: namespace}, CreationTimestamp: metav1.NewTime(march(day, 0, 0, 0)),
		}}
	}
	settings := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "velero", Name: "settings"}}
	c := cluster(settings, written("a", "shop", 1), written("b", "gone", 2), written("c", "blog", 3), written("d", "shop", 4))
	require.NoError(t, dropOldestNamespaces(t.Context(), c, "velero", 2))
	var left []string
	for _, object := range configMaps(t, c) {
		left = append(left, object.Name)
	}
	require.Equal(t, []string{"a", "c", "d", "settings"}, left)
}
