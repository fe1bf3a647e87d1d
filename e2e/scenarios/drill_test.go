package scenarios

import (
	"context"
	"encoding/xml"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/e2e/csidriver"
	"github.com/holdfast-dev/holdfast/e2e/lab"
	"github.com/holdfast-dev/holdfast/e2e/story"
)

type drillReport struct {
	Result, Backup                  string
	RecoverySeconds, DataAgeSeconds float64
	Claims, Snapshots               int
	BytesRead, MechanismOnly        bool
	NewestBackup                    *struct{ Name string }
	LeftOut                         map[string]int
	Notes                           []string
	Steps                           []struct {
		Name, Result string
		Problems     []string
	}
}

func (r drillReport) problems() string {
	var problems []string
	for _, step := range r.Steps {
		for _, problem := range step.Problems {
			problems = append(problems, step.Name+": "+problem)
		}
	}
	return strings.Join(problems, "\n")
}

// drillSite is a namespace with a Velero of its own, so that all drills there are this test's.
type drillSite struct {
	*story.Space
	// scratch has the name of every scratch namespace that was seen.
	scratch sync.Map
}

func newDrillSite(t *testing.T, options lab.VeleroOptions) *drillSite {
	return newDrillSiteOf(story.Shared(t).NewVelero(options))
}

func newDrillSiteOf(velero *story.Velero) *drillSite {
	shop, _ := shopWithHistory(velero)
	site := &drillSite{Space: shop}
	go func() {
		for ticks := time.Tick(200 * time.Millisecond); shop.T.Context().Err() == nil; <-ticks {
			for _, name := range site.leases() {
				site.scratch.Store(name, true)
			}
		}
	}()
	return site
}

func (s *drillSite) leases() (names []string) {
	var leases coordinationv1.LeaseList
	_ = s.Client.List(context.Background(), &leases, client.InNamespace(s.Velero.Install.Namespace)) // Asked again and again.
	for _, lease := range leases.Items {
		names = append(names, lease.Name)
	}
	return names
}

func (s *drillSite) args(flags ...string) []string {
	return append([]string{"drill", s.Name, "--velero-namespace", s.Velero.Install.Namespace}, flags...)
}

func (s *drillSite) drill(wantCode int, flags ...string) drillReport {
	s.T.Helper()
	output := s.Try("", "holdfast", s.args(append(flags, "-o", "json")...)...)
	require.Equal(s.T, wantCode, output.Code, output.Stdout+output.Stderr)
	return decode[drillReport](s.T, output.Stdout)
}

// start runs a drill in the background, until its first restore has made the claim.
func (s *drillSite) start() (process *lab.Process, scratch *story.Space) {
	others := s.leases()
	process, err := s.Run(story.Unique("drill"), "holdfast", s.args()...)
	require.NoError(s.T, err)
	story.Eventually(s.T, func(t require.TestingT) {
		own := slices.DeleteFunc(s.leases(), func(name string) bool { return slices.Contains(others, name) })
		require.Len(t, own, 1)
		scratch = s.Velero.Space(own[0])
		require.NotNil(t, scratch.Claim("orders").Object())
	})
	return process, scratch
}

// breakClass makes every attempt to provision from a class fail.
func (s *drillSite) breakClass(class string) {
	s.Must("kubectl", "delete", "storageclass", class)
	s.Apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: %s}, provisioner: %s, parameters: {csi.storage.k8s.io/unknown: x}}`, class, csidriver.Name)
}

// requireNothingLeft also requires that storage has what it had before.
func (s *drillSite) requireNothingLeft(stored []string) {
	s.T.Helper()
	require.Empty(s.T, s.leases())
	require.ElementsMatch(s.T, stored, s.Stored())
	cluster := s.Must("kubectl", "get", "namespaces,pv,vsc", "-o", "jsonpath={..name} {..namespace}") +
		s.Must("kubectl", "-n", s.Velero.Install.Namespace, "get", "backups,restores,configmaps", "-o", "name")
	seen := 0
	for name := range s.scratch.Range {
		require.NotContains(s.T, cluster, name)
		volumes, err := s.Lab.Storage.Volumes(fmt.Sprint(name))
		require.NoError(s.T, err)
		require.Empty(s.T, volumes)
		seen++
	}
	require.Positive(s.T, seen)
}

func TestADrillPassesAndChangesNothing(t *testing.T) {
	t.Parallel()
	site := newDrillSite(t, lab.VeleroOptions{})
	site.NewClaim("retained", story.Class("lab-retain")).Write("kept")
	site.NewClaim("late", story.Class(site.StorageClass(storagev1.VolumeBindingWaitForFirstConsumer))).Schedule().Write("late")
	site.NewClaim("unbound", story.Class("no-such-class"))
	site.Create(site.Pod("application", "orders"))
	site.Must("kubectl", "-n", site.Name, "create", "service", "loadbalancer", "front", "--tcp=80")
	state := func() string {
		return site.Must("kubectl", "-n", site.Name, "get", "pvc,volumesnapshots,pods,services,configmaps", "-o", "jsonpath={range .items[*]}{.metadata.uid} {.metadata.annotations} {.spec}{end}")
	}
	nightly := site.Backup()
	before, stored := state(), site.Stored()

	report := site.drill(0)
	require.Equal(t, "passed", report.Result)
	require.Equal(t, []int{3, 1}, []int{report.Claims, report.Snapshots})
	require.Subset(t, report.LeftOut, map[string]int{"pods": 1, "services": 1, "persistentvolumeclaims": 1})
	require.Positive(t, report.RecoverySeconds)
	require.False(t, report.BytesRead)
	require.True(t, report.MechanismOnly)
	require.Equal(t, nightly.Name, report.NewestBackup.Name)
	require.Contains(t, report.Notes[0], "proves the mechanism only")
	require.True(t, keptResults(site.Velero, site.Name)[0].MechanismOnly)
	site.requireNothingLeft(stored)
	require.Equal(t, before, state())
	requireHistory(site.Space)
}

func TestADrillProvesVelerosOwnSnapshotsToo(t *testing.T) {
	t.Parallel()
	site := newDrillSite(t, lab.VeleroOptions{EnableCSI: true})
	backup := site.Backup("--labels", velerov1.ScheduleNameLabel+"=nightly")
	stored := site.Stored()
	site.Delete()

	var suites struct {
		Cases []struct {
			Name string `xml:"name,attr"`
		} `xml:"testsuite>testcase"`
	}
	require.NoError(t, xml.Unmarshal([]byte(site.Must("holdfast", site.args("--from-schedule=nightly", "-o", "junit")...)), &suites))
	require.Len(t, suites.Cases, 8)
	require.Equal(t, "verify again", suites.Cases[6].Name)
	site.requireNothingLeft(stored)
	require.Equal(t, velerov1.BackupPhaseCompleted, backup.Object().Status.Phase, "a backup that the drill did not take stays")
}

func TestADrillFailsByName(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*drillSite) (flags []string, complaint string){
		"a backup without data": func(site *drillSite) ([]string, string) {
			return []string{"--from-backup", site.Backup("--snapshot-volumes=false").Name}, "read the backup: claim " + site.Name + "/orders: the backup has no data for it"
		},
		"a lost handle": func(site *drillSite) ([]string, string) {
			backup := site.Backup()
			cut := describe(backup).entry("orders").Handle
			require.NoError(site.T, site.Lab.Storage.Lose(cut))
			return []string{"--from-backup", backup.Name}, "restore: " + site.Name + "/orders did not get its data back: snapshot " + cut + " is gone from storage"
		},
		"a backup without the plugin": func(site *drillSite) ([]string, string) {
			stock := site.NewVelero(lab.VeleroOptions{WithoutPlugin: true, Prefix: site.Velero.Install.Options.Prefix})
			backup := site.Velero.Synced(stock.Space(site.Name).Backup())
			return []string{"--from-backup", backup.Name}, "VolumeSnapshot " + site.Name + "/nightly is not in backup"
		},
		"a finalizer": func(site *drillSite) ([]string, string) {
			guarded(site.Space, "settings", "example.com/never")
			return []string{"--stuck-after=8s"}, "delete the namespace: the deletion is stuck: ConfigMap " + site.Name + "/settings still has finalizer example.com/never"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := newDrillSite(t, lab.VeleroOptions{})
			flags, complaint := spoil(site)
			stored := site.Stored()
			require.Contains(t, site.drill(1, flags...).problems(), complaint)
			site.requireNothingLeft(stored)
		})
	}
}

func TestADrillThatIsStoppedCleansUp(t *testing.T) {
	t.Parallel()
	site := newDrillSite(t, lab.VeleroOptions{})
	stored := site.Stored()
	interrupted, _ := site.start()
	require.EqualError(t, interrupted.Signal(syscall.SIGINT), "exit status 2")
	site.requireNothingLeft(stored)

	backup := site.Backup()
	stored = site.Stored()
	site.Faults(csidriver.Faults{NotReady: true})
	require.Contains(t, site.drill(2, "--from-backup", backup.Name, "--timeout=15s").problems(), "the drill did not end within 15s")
	site.requireNothingLeft(stored)
}

func TestADrillCleansUpAfterProvisioningThatNeverEnded(t *testing.T) {
	t.Parallel()
	site := newDrillSiteOf(story.NewCluster(t, story.NoSweep).NewVelero(lab.VeleroOptions{}))
	class := site.StorageClass(storagev1.VolumeBindingImmediate)
	site.NewClaim("unlucky", story.Class(class)).Write("monday")
	site.breakClass(class)
	stored := site.Stored()

	interrupted, scratch := site.start()
	story.Eventually(t, func(t require.TestingT) {
		require.Contains(t, site.Must("kubectl", "-n", scratch.Name, "get", "events", "--field-selector=involvedObject.name=unlucky"), "unknown parameter")
	})
	require.EqualError(t, interrupted.Signal(syscall.SIGINT), "exit status 2")
	site.requireNothingLeft(stored)
	report, err := os.ReadFile(interrupted.Log)
	require.NoError(t, err)
	require.Contains(t, string(report), "Removed the finalizer that the provisioner left on VolumeSnapshot "+scratch.Name+"/")
}

func TestTheNextDrillRemovesWhatAKilledOneLeftAndNoMore(t *testing.T) {
	t.Parallel()
	site := newDrillSite(t, lab.VeleroOptions{})
	stored := site.Stored()
	killed, abandoned := site.start()
	killed.Kill()
	lookAlike := site.Velero.Space("holdfast-drill-" + story.Unique("mine"))
	lookAlike.Make()

	reports := make(chan story.Output, 2)
	for range 2 {
		go func() { reports <- site.Try("", "holdfast", site.args()...) }()
	}
	first, second := <-reports, <-reports
	require.Zero(t, first.Code+second.Code, first.Stdout+second.Stdout)
	require.Contains(t, first.Stdout+second.Stdout, "Removed what the killed drill "+abandoned.Name+" left")
	site.requireNothingLeft(stored)
	require.Nil(t, story.Get[corev1.Namespace](site.Cluster, "", lookAlike.Name).DeletionTimestamp)
}

func TestADrillSparesAVolumeThatItDidNotMake(t *testing.T) {
	t.Parallel()
	site := newDrillSite(t, lab.VeleroOptions{})
	class := site.StorageClass(storagev1.VolumeBindingImmediate)
	site.NewClaim("crowded", story.Class(class)).Write("ours")
	stranger := site.NewClaim("stranger", story.Class(class)).Write("somebody's data")
	volume, file := stranger.Volume(), stranger.File()
	site.Patch(volume, `{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}`)
	site.Remove(stranger.Object())
	site.Patch(volume, `{"spec":{"claimRef":null}}`)
	story.Await(site.Cluster, "", volume.Name, func(volume *corev1.PersistentVolume) bool { return volume.Status.Phase == corev1.VolumeAvailable })
	site.Patch(volume, `{"spec":{"persistentVolumeReclaimPolicy":"Delete"}}`)
	site.breakClass(class) // Or a new volume could come before Kubernetes has looked for an old one.

	stored := site.Stored()
	require.Contains(t, site.drill(1).problems(), "Kubernetes bound it to the existing PersistentVolume "+volume.Name)
	site.requireNothingLeft(stored)
	require.FileExists(t, file)
	require.Nil(t, story.Get[corev1.PersistentVolume](site.Cluster, "", volume.Name).Spec.ClaimRef)
}
