package monitor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/prometheus/client_golang/prometheus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	testingclock "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-dev/holdfast/internal/drillresults"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// world is a cluster whose backups have every claim that there is when they are read, by the data mover.
type world struct {
	*monitor
	t         *testing.T
	cluster   client.Client
	time      *testingclock.FakeClock
	downloads map[string]int
	bucketErr error
	made      int
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, cluster: fake.NewClientBuilder().WithScheme(kube.NewScheme()).Build(), time: testingclock.NewFakeClock(time.Unix(1e9, 0)), downloads: map[string]int{}}
	log, _ := logtest.NewNullLogger()
	w.monitor = newMonitor(w.cluster, w.cluster, w.download, log, Options{VeleroNamespace: "velero", MaxBackups: 10, Allowed: Allowed{true, true, true, true}})
	w.clock = w.time
	w.create(&corev1.Namespace{}, "", "kube-system")
	return w
}

func (w *world) download(ctx context.Context, backup *velerov1.Backup) (*archive.Contents, error) {
	w.downloads[backup.Name]++
	var live corev1.PersistentVolumeClaimList
	require.NoError(w.t, w.cluster.List(ctx, &live))
	contents := &archive.Contents{Counts: map[string]map[string]int{}}
	for _, claim := range live.Items {
		contents.Counts[claim.Namespace] = map[string]int{"persistentvolumeclaims": 1}
		contents.Claims = append(contents.Claims, archive.Claim{PersistentVolumeClaim: &claim, Record: &records.Claim{Cover: records.CoverDataMover}})
	}
	return contents, w.bucketErr
}

func (w *world) create(object client.Object, namespace, name string) client.Object {
	w.made++
	object.SetNamespace(namespace)
	object.SetName(name)
	object.SetUID(types.UID(fmt.Sprint(w.made)))
	object.SetCreationTimestamp(metav1.NewTime(w.time.Now()))
	require.NoError(w.t, w.cluster.Create(w.t.Context(), object))
	w.time.Step(time.Second)
	return object
}

func (w *world) remove(objects ...client.Object) {
	for _, object := range objects {
		require.NoError(w.t, w.cluster.Delete(w.t.Context(), object))
	}
}

func (w *world) claim(namespace, name string) client.Object {
	return w.create(&corev1.PersistentVolumeClaim{Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound}}, namespace, name)
}

func (w *world) namespaceWithData(name string) (namespace, claim client.Object) {
	return w.create(&corev1.Namespace{}, "", name), w.claim(name, "data")
}

// backup returns the time at which it started.
func (w *world) backup(namespace, name string) (client.Object, float64) {
	started := w.time.Now()
	return w.create(&velerov1.Backup{
		Spec:   velerov1.BackupSpec{IncludeClusterResources: new(false), ExcludedNamespaces: []string{"kube-system"}},
		Status: velerov1.BackupStatus{Phase: velerov1.BackupPhaseCompleted, StartTimestamp: &metav1.Time{Time: started}, Progress: &velerov1.BackupProgress{ItemsBackedUp: 1}},
	}, namespace, name), float64(started.Unix())
}

// settle looks and reads until nothing more is wanted.
func (w *world) settle() map[string]float64 {
	for wanted := w.look(w.t.Context()); len(wanted) > 0; wanted = w.look(w.t.Context()) {
		w.library.read(w.t.Context(), wanted, w.time)
	}
	return w.scrape()
}

// scrape has each series under its name without the prefix, and its labels' values.
func (w *world) scrape() map[string]float64 {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(w.series)
	families, err := registry.Gather()
	require.NoError(w.t, err)
	series := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			key := strings.TrimPrefix(family.GetName(), "holdfast_namespace_")
			for _, label := range metric.GetLabel() {
				key += " " + label.GetValue()
			}
			series[key] = metric.GetGauge().GetValue()
		}
	}
	return series
}

const lastOfShop, shopWithout = "last_whole_backup_timestamp_seconds shop", "claims_without_backup shop"

func TestEachBackupIsReadOnceAndForgottenWithItsObject(t *testing.T) {
	w := newWorld(t)
	w.namespaceWithData("shop")
	w.namespaceWithData("bank")
	w.backup("shop", "a-tenants")
	require.Subset(t, w.settle(), map[string]float64{lastOfShop: 0, shopWithout: 1})

	w.backup("velero", "sunday")
	_, monday := w.backup("velero", "monday")
	require.Subset(t, w.settle(), map[string]float64{lastOfShop: monday, shopWithout: 0})
	newest, tuesday := w.backup("velero", "tuesday")
	w.look(t.Context())
	require.Subset(t, w.scrape(), map[string]float64{lastOfShop: monday, shopWithout: 0}, "while the new one is being read")
	require.Equal(t, tuesday, w.settle()[lastOfShop])

	w.remove(newest)
	require.Equal(t, monday, w.settle()[lastOfShop])
	require.Equal(t, map[string]int{"monday": 1, "tuesday": 1}, w.downloads)
	require.Len(t, w.library.readings, 1)
}

func TestABackupThatIsNotReadIsNeitherCountedNorMissed(t *testing.T) {
	w := newWorld(t)
	w.namespaceWithData("shop")
	_, monday := w.backup("velero", "monday")
	requireUnknown := func(series map[string]float64) {
		require.Contains(t, series, "claims shop")
		require.NotContains(t, series, lastOfShop)
		require.NotContains(t, series, shopWithout)
	}
	w.look(t.Context())
	requireUnknown(w.scrape())

	w.Allowed.Backups = false
	requireUnknown(w.settle())
	require.Empty(t, w.downloads)

	w.Allowed.Backups, w.bucketErr = true, errors.New("no route")
	for range 8 {
		requireUnknown(w.settle())
		w.time.Step(firstRetry)
	}
	require.Equal(t, 1.0, w.scrape()["unreadable_backups shop"])
	require.Equal(t, 4, w.downloads["monday"], "each wait is twice the last")

	w.bucketErr = nil
	w.time.Step(slowestRetry)
	require.Subset(t, w.settle(), map[string]float64{lastOfShop: monday, shopWithout: 0, "unreadable_backups shop": 0})
}

// With many backups and a timeout for each, the last try can be hours after the first.
func TestTheFirstDownloadThatFailsIsReported(t *testing.T) {
	w := newWorld(t)
	w.namespaceWithData("shop")
	w.backup("velero", "monday")
	w.backup("velero", "tuesday")
	w.bucketErr = errors.New("timed out")
	w.library.read(t.Context(), w.look(t.Context()), w.time)
	require.NotEmpty(t, w.look(t.Context()))
	require.Equal(t, 1.0, w.scrape()["unreadable_backups shop"])
}

func TestSeriesDoNotGrowWithClaimsOrBackups(t *testing.T) {
	w := newWorld(t)
	w.namespaceWithData("shop")
	w.backup("velero", "first")
	before := len(w.settle())
	for i := range 20 {
		w.claim("shop", fmt.Sprint("data-", i))
		w.backup("velero", fmt.Sprint("hourly-", i))
	}
	require.Len(t, w.settle(), before)
}

func TestADeletionIsShownForADay(t *testing.T) {
	w := newWorld(t)
	shop, orders := w.namespaceWithData("shop")
	pruned, prunedClaim := w.namespaceWithData("pruned")
	retired, retiredClaim := w.namespaceWithData("retired")
	synced, syncedClaim := w.namespaceWithData("synced")
	wiki := w.create(&corev1.Namespace{}, "", "wiki")
	w.settle()
	w.remove(retiredClaim)
	w.time.Step(time.Hour)
	w.settle()
	w.remove(prunedClaim)
	w.settle()

	w.remove(shop, orders, pruned, retired, wiki, synced, syncedClaim)
	w.namespaceWithData("synced")
	at, series := float64(w.time.Now().Unix()), w.settle()
	for name, want := range map[string]float64{"shop": at, "pruned": at, "synced": at, "retired": 0, "wiki": 0} {
		require.Equal(t, want, series["deleted_timestamp_seconds "+name], name)
	}
	require.NotContains(t, series, shopWithout)

	w.time.Step(deletionShownFor + time.Second)
	for key := range w.settle() {
		require.Regexp(t, " (synced|kube-system)$", key)
		require.NotContains(t, key, "deleted")
	}
}

func TestADrillOfItsOwnBackupHidesNoFailure(t *testing.T) {
	w := newWorld(t)
	w.namespaceWithData("shop")
	for i, result := range []drillresults.Result{{Outcome: drillresults.Passed}, {Outcome: drillresults.Failed}, {Outcome: drillresults.Passed, MechanismOnly: true}} {
		result.ID, result.Namespace, result.Ended = fmt.Sprint(i), "shop", time.Unix(int64(100+i), 0)
		require.NoError(t, drillresults.Add(t.Context(), w.cluster, "velero", result))
	}
	series := w.settle()
	require.Subset(t, series, map[string]float64{"last_drill_result shop backup failed": 1, "last_drill_timestamp_seconds shop backup": 101, "last_drill_result shop mechanism passed": 1})
	require.NotContains(t, series, "last_drill_result shop backup passed")
}

func TestALookJudgesAgainOnlyAfterAChange(t *testing.T) {
	w := newWorld(t)
	w.namespaceWithData("shop")
	before := w.settle()
	changed := false
	w.hasChanged = func(context.Context) bool { return changed }
	afterAnotherClaim := func(name string) map[string]float64 {
		before = w.settle()
		w.claim("shop", name)
		return w.settle()
	}
	require.Equal(t, before, afterAnotherClaim("unseen"))

	w.create(&snapshotv1.VolumeSnapshotClass{Driver: "lab"}, "", "lab")
	require.NotEqual(t, before, w.settle(), "classes are not watched")

	afterAnotherClaim("late")
	w.time.Step(assessedFor)
	require.NotEqual(t, before, w.settle())

	changed = true
	after := afterAnotherClaim("seen")
	require.NotEqual(t, before, after)
}
