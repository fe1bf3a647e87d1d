//go:build bench

// Package bench times Holdfast beside stock Velero, tuned Velero and the floor, in one lab. `make bench` runs it.
package bench

import (
	"context"
	"flag"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

var (
	rounds      = flag.Int("rounds", 3, "how often each piece of work is timed")
	stockRounds = flag.Int("stock-rounds", 1, "how often stock Velero backs claims up, which takes it five seconds a claim")
	tunedRounds = flag.Int("tuned-rounds", 1, "how often tuned Velero does, which takes it two seconds a claim to delete")
	profile     = flag.Bool("profile", false, "print each program's CPU time in each timed step, and each kind of request that was counted")
	chart       = flag.String("chart", "", "write the backup times to this SVG file")
)

// moreRounds is for work that takes so little time that a few runs say little.
func moreRounds() int { return 2*(*rounds) + 1 }

func TestMain(m *testing.M) { os.Exit(story.Main(m)) }

// install starts a Velero with its default flags, and no others than options has.
func install(cluster *story.Cluster, options lab.VeleroOptions) *story.Velero {
	options.Prefix = story.Unique("velero")
	started, err := cluster.StartVelero(context.Background(), options.Prefix, options)
	require.NoError(cluster.T, err)
	cluster.T.Cleanup(started.Server.Kill)
	return &story.Velero{Cluster: cluster, Install: started}
}

var (
	stockOptions = lab.VeleroOptions{WithoutPlugin: true, EnableCSI: true}
	tunedOptions = lab.VeleroOptions{
		WithoutPlugin: true, EnableCSI: true, Args: []string{"--item-block-worker-count=10"}, Env: []string{"CSI_SNAPSHOT_EARLY_FREQUENT_POLLING=true"},
	}
)

func timed(step string, work func()) time.Duration {
	if *profile {
		defer showCPU(step, cpuByProgram())
	}
	began := time.Now()
	work()
	return time.Since(began)
}

// rest gives every timed step the same start: the controllers' rate limiters refill in two seconds, and show no state to wait for.
func rest() { time.Sleep(3 * time.Second) }

// until polls closely enough for timing, and longer than any run takes.
func until(b testing.TB, every time.Duration, done func() bool) {
	b.Helper()
	for deadline := time.Now().Add(30 * time.Minute); !done(); time.Sleep(every) {
		require.True(b, time.Now().Before(deadline), "the work did not end")
	}
}

func inParallel(n int, work func(i int)) { withWorkers(8, n, work) }

func withWorkers(workers, n int, work func(i int)) {
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range n {
		group.Go(func() error {
			work(i)
			return nil
		})
	}
	_ = group.Wait()
}

func meta(velero *story.Velero, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: velero.Install.Namespace, Name: name}
}

// backUp times a backup from its creation until it is Completed.
func backUp(velero *story.Velero, spaces ...*story.Space) (*story.Backup, time.Duration) {
	var spec velerov1.BackupSpec
	for _, space := range spaces {
		// Each round's Events would otherwise lengthen the next.
		require.NoError(velero.T, velero.Client.DeleteAllOf(context.Background(), &corev1.Event{}, client.InNamespace(space.Name)))
		spec.IncludedNamespaces = append(spec.IncludedNamespaces, space.Name)
	}
	return backUpWith(velero, spec)
}

func backUpWith(velero *story.Velero, spec velerov1.BackupSpec) (*story.Backup, time.Duration) {
	backup := &story.Backup{Velero: velero, Name: story.Unique("backup")}
	ended := watchFor(velero.Space(velero.Install.Namespace), &velerov1.BackupList{}, 1, func(event watch.Event) bool {
		now := event.Object.(*velerov1.Backup)
		return now.Name == backup.Name && story.Ended(string(now.Status.Phase))
	})
	took := timed("backup", func() {
		velero.Create(&velerov1.Backup{ObjectMeta: meta(velero, backup.Name), Spec: spec})
		ended()
	})
	return backup.Await().Clean(), took
}

// restore times a restore into a new namespace until it has that many Bound claims, and until it is Completed.
func restore(backup *story.Backup, from *story.Space, claims int) (twin *story.Space, toBind, toComplete time.Duration) {
	twin = backup.Velero.Space(story.Unique("twin"))
	bound := watchBound(twin, claims)
	began := time.Now()
	toComplete = restoreAs(backup, map[string]string{from.Name: twin.Name})
	return twin, bound().Sub(began), toComplete
}

// restoreAs times a restore with a namespace mapping until it is Completed.
func restoreAs(backup *story.Backup, mapping map[string]string) time.Duration {
	velero := backup.Velero
	run := &story.Restore{Velero: velero, Name: story.Unique("restore")}
	ended := watchFor(velero.Space(velero.Install.Namespace), &velerov1.RestoreList{}, 1, func(event watch.Event) bool {
		now := event.Object.(*velerov1.Restore)
		return now.Name == run.Name && story.Ended(string(now.Status.Phase))
	})
	took := timed("restore", func() {
		velero.Create(&velerov1.Restore{ObjectMeta: meta(velero, run.Name), Spec: velerov1.RestoreSpec{BackupName: backup.Name, NamespaceMapping: mapping}})
		ended()
	})
	run.Ends(velerov1.RestorePhaseCompleted)
	return took
}

// remove times the deletion of a backup until storage has no snapshot of some namespaces, and until the Backup has gone too.
func remove(backup *story.Backup, spaces ...*story.Space) (toFree, toGo time.Duration) {
	velero := backup.Velero
	gone := watchFor(velero.Space(velero.Install.Namespace), &velerov1.BackupList{}, 1, func(event watch.Event) bool {
		return isDeletion(event) && event.Object.(client.Object).GetName() == backup.Name
	})
	toGo = timed("deletion", func() {
		began := time.Now()
		velero.Create(&velerov1.DeleteBackupRequest{ObjectMeta: meta(velero, backup.Name), Spec: velerov1.DeleteBackupRequestSpec{BackupName: backup.Name}})
		for _, space := range spaces {
			awaitStored(space, 0)
		}
		toFree = time.Since(began)
		gone()
	})
	return toFree, toGo
}

func awaitStored(space *story.Space, count int) {
	until(space.T, 50*time.Millisecond+time.Duration(len(space.Stored()))*200*time.Microsecond, func() bool { return len(space.Stored()) == count })
}
