// Package backup is Holdfast's part in one Velero backup.
//
// It starts with a survey of the backup's namespaces (survey.go), which holds users' snapshots at once.
// Each claim then goes one way: gather facts (facts.go), decide (decide.go), act (cuts.go), record (claims.go).
// Last, each namespace's carrier takes the records of its snapshots into the backup (carrier.go).
//
// It reports by logging, which counts on the Backup: an error that is returned drops the item.
package backup

import (
	"context"
	"fmt"
	"sync/atomic"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/plugin"
	"github.com/holdfast-dev/holdfast/internal/plugin/coverage"
	"github.com/holdfast-dev/holdfast/internal/plugin/scope"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// Session is one phase of one backup. Velero's workers call it at the same time.
type Session struct {
	*plugin.Host
	backup   *velerov1.Backup
	identity records.Identity
	hold     holds.Hold
	cutter   snapshots.Cutter

	// settings returns what every item needs.
	settings func() (*settings, error)
	// survey returns what the backup's namespaces had when the plugin was first called.
	survey  func() (survey, error)
	classes func() (snapshots.Classes, error)
	// volumeNames is read only for a snapshot that needs its volume.
	volumeNames func() (map[holds.Handle]string, error)

	gatherers   kube.Memo[string, *coverage.Gatherer]
	dataVolumes kube.Memo[string, map[string]*unstructured.Unstructured]
	carriers    kube.Memo[string, bool]
	outcomes    kube.Memo[types.UID, outcome]
	slots       kube.Memo[string, cutSlots]
	groups      kube.Memo[client.ObjectKey, takenGroup]
	heldVolumes kube.Memo[string, bool]
	machines    machines
	ahead       aheadQueue
	finishing   *finishing
	// cutting bounds the cuts under way in all namespaces.
	cutting chan struct{}

	// planned has the pods, claims and volumes that Velero chose by its own filters.
	planned kube.SyncMap[types.UID, bool]
	// heardPlan is set once Velero has told of any.
	heardPlan atomic.Bool
	// plannedClaims has the bound claims among them, by namespace/name.
	plannedClaims kube.SyncMap[string, *corev1.PersistentVolumeClaim]
	// finished has the record of each claim whose work is done.
	finished kube.SyncMap[types.UID, records.Claim]
	// archived has the claims that were handed back to Velero with their records.
	archived kube.SyncMap[types.UID, bool]
	// broughtOthers is set once an item has brought in the carriers of namespaces that have no item of their own.
	broughtOthers atomic.Bool
	// said has the warnings that several items can give rise to.
	said kube.SyncMap[string, bool]
}

type settings struct {
	cluster string
	filter  *filters.Filter
	scope   *scope.Scope
	// restarted says that another plugin process has worked on this backup.
	restarted bool
}

// NewSession makes no call to the cluster.
func NewSession(ctx context.Context, host *plugin.Host, backup *velerov1.Backup) *Session {
	// A snapshot that a repeated request makes twice is removed with the backup's other leftovers.
	host = host.Retrying()
	s := &Session{Host: host, backup: backup, identity: records.NewIdentity(backup), cutting: make(chan struct{}, host.Config.Concurrency)}
	s.finishing = newFinishing()
	s.hold = holds.Hold{ID: s.identity.ID, Backup: kube.Name(backup)}
	s.cutter = snapshots.Cutter{Client: host.Client, Ledger: host.Ledger, Hold: s.hold, Timeout: backup.Spec.CSISnapshotTimeout.Duration}
	s.settings = kube.Once(func() (*settings, error) { return s.readSettings(ctx) })
	s.survey = kube.Once(func() (survey, error) { return s.takeSurvey(ctx) })
	s.classes = kube.Once(func() (snapshots.Classes, error) { return snapshots.ListClasses(ctx, host.Client) })
	s.volumeNames = kube.Once(func() (map[holds.Handle]string, error) { return s.listVolumeNames(ctx) })
	return s
}

func (s *Session) readSettings(ctx context.Context) (*settings, error) {
	stored, err := kube.Find[velerov1.Backup](ctx, s.Client, s.backup.Namespace, s.backup.Name)
	if err != nil {
		return nil, err
	}
	restarted := stored != nil && stored.Annotations[keys.BackupIdentity] == s.identity.String()
	// Velero copies the annotation to the bucket. It is how a restore in any cluster tells these records from forged ones.
	signed := s.backup.DeepCopy()
	kube.Annotate(signed, keys.BackupIdentity, s.identity.String())
	if err := s.Client.Patch(ctx, signed, client.MergeFrom(s.backup)); err != nil {
		return nil, fmt.Errorf("annotating Backup %s: %w", s.backup.Name, err)
	}
	go s.sweepLeftoverCuts(ctx)
	cluster, err := kube.ClusterID(ctx, s.Client)
	if err != nil {
		return nil, err
	}
	filter, err := filters.ForBackup(ctx, s.Client, s.Discovery, s.backup)
	if err != nil {
		return nil, err
	}
	managed := scope.New(s.Host, "Backup", s.backup)
	for _, problem := range managed.Problems {
		s.Log.Warnf("This backup goes on without a setting: %v", problem)
	}
	return &settings{cluster: cluster, filter: filter, scope: managed, restarted: restarted}, nil
}

// finalizing is true when Velero backs an item up again, at another plugin's request.
func (s *Session) finalizing() bool {
	phase := s.backup.Status.Phase
	return phase == velerov1.BackupPhaseFinalizing || phase == velerov1.BackupPhaseFinalizingPartiallyFailed
}
