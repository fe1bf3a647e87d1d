package holds_test

import (
	"context"
	"maps"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/sirupsen/logrus"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/ptr"

	holdscontroller "github.com/holdfast-dev/holdfast/internal/controller/holds"
	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/plugin"
	backupplugin "github.com/holdfast-dev/holdfast/internal/plugin/backup"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// modelBackup is a Backup object and its tarball.
type modelBackup struct {
	object    *velerov1.Backup
	hold      holds.Hold
	snapshots map[string]records.Storage
	// groups has the name of each recorded member's VolumeGroupSnapshot.
	groups map[string]string
	claim  *records.Storage
	// inGroup says that its claim is cut in a group.
	inGroup bool
	running bool
	// released says that its deletion has run to the end.
	released bool
	// deletion is how the backup is being deleted, or nil. It can be run again.
	deletion func(actor, context.Context, *modelBackup)
}

func (b *modelBackup) deleting() bool { return b.deletion != nil }

func (b *modelBackup) recorded() []records.Storage {
	all := slices.Collect(maps.Values(b.snapshots))
	if b.claim != nil {
		all = append(all, *b.claim)
	}
	return all
}

// actor is one process. Backups, restores and rebinding make the same calls to the Ledger as
// the plugin and the CLI. Whatever releases a hold or destroys a snapshot is the product's own code.
type actor struct {
	connection
	ledger *holds.Ledger
}

func (c *cluster) actor(alive func() bool) actor {
	connected := connection{cluster: c, alive: alive}
	return actor{connected, holds.NewWatchingLedger(connected, 1)}
}

func (a actor) backUp(ctx context.Context, backup *modelBackup, namespace, class string) {
	listed, _ := holds.ListSnapshots(ctx, a, "")
	var contents []*holds.Content
	for _, snapshot := range listed {
		if content := a.contentOf(&snapshot); snapshot.Namespace == namespace && snapshot.DeletionTimestamp == nil && holds.CutFor(&snapshot) == "" &&
			content != nil && hasHandle(content) && content.Spec.VolumeSnapshotRef.UID != "" {
			if group := a.ownerOf(&snapshot); group != nil && holds.CutFor(group) != "" {
				continue
			} else if group != nil {
				backup.groups[snapshot.Name] = group.Name
			}
			contents = append(contents, content.DeepCopy())
		}
	}
	described, errs := a.ledger.HoldAndDescribe(ctx, backup.hold, contents, "here")
	for i, err := range errs {
		if storage := described[i]; err == nil && holds.RoleOf(contents[i]) == holds.RoleWorking {
			backup.claim = &storage
		} else if err == nil {
			backup.snapshots[contents[i].Spec.VolumeSnapshotRef.Name] = storage
		}
	}
	if backup.claim == nil && backup.inGroup {
		a.cutGroup(ctx, backup, namespace, class)
	} else if backup.claim == nil {
		a.cutClaim(ctx, backup, namespace, class)
	}
}

func (a actor) cutClaim(ctx context.Context, backup *modelBackup, namespace, class string) {
	cut := &holds.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: holds.CutGenerateName(backup.hold.ID) + a.next()}}
	cut.Labels = map[string]string{keys.CutFor: backup.hold.ID}
	cut.Spec.Source.PersistentVolumeClaimName, cut.Spec.VolumeSnapshotClassName = ptr.To("data"), &class
	if a.Create(ctx, cut) != nil {
		return
	}
	var content *holds.Content
	for patience := 12; content == nil && patience > 0; patience-- {
		found, _ := kube.Find[holds.Content](ctx, a, "", "snapcontent-"+string(cut.UID))
		if found != nil && hasHandle(found) {
			content = found
		}
	}
	if content == nil || a.ledger.HoldCut(ctx, backup.hold, content, "data") != nil {
		_ = a.ledger.Abandon(ctx, cut)
		return
	}
	storage := holds.Describe(content, "here")
	storage.Cut, backup.claim = true, &storage
	_ = destroy.Snapshot(ctx, a, cut, "it is held")
}

func (a actor) restore(ctx context.Context, backup *modelBackup, namespace string) {
	attempt := a.next()
	bind := func(ledger *holds.Ledger, pair holds.Pair) (err error) {
		wanted := func(context.Context) error {
			if !a.alive() {
				return errKilled
			}
			if backup.deleting() {
				return holds.ErrBackupDeleting
			}
			return nil
		}
		pair.Holder, err = ledger.Secure(ctx, backup.hold, pair.Storage, wanted)
		if err != nil {
			return err
		}
		pair.Attempt, pair.HoldID, pair.Snapshot.Namespace = attempt, backup.hold.ID, namespace
		return ledger.Bind(ctx, pair)
	}
	for _, name := range slices.Sorted(maps.Keys(backup.snapshots)) {
		pair := holds.Pair{Snapshot: metav1.ObjectMeta{Name: name}, Storage: backup.snapshots[name]}
		if group := backup.groups[name]; group != "" {
			pair.Snapshot.OwnerReferences = a.restoreGroup(group, namespace, pair.Storage, bind)
			if pair.Snapshot.OwnerReferences == nil {
				continue
			}
		}
		_ = bind(a.ledger, pair)
	}
	working := "working" + attempt
	if backup.claim == nil || bind(a.ledger, holds.Pair{Snapshot: metav1.ObjectMeta{Name: working}, Storage: *backup.claim, Claim: working}) != nil || !a.alive() {
		return
	}
	snapshot := named(a.snapshotList, namespace, working)
	if snapshot == nil || snapshot.DeletionTimestamp != nil {
		return
	}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: working}}
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: ptr.To(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: working}
	a.claimList = append(a.claimList, claim)
	_ = a.ledger.SawClaim(ctx, a.contentOf(snapshot).DeepCopy())
}

func (a actor) rebind(ctx context.Context, namespace string) {
	standings, _ := a.ledger.Survey(ctx, nil)
	for _, standing := range standings {
		for _, entry := range standing.Entries {
			isUsers := strings.HasPrefix(entry.Content.Spec.VolumeSnapshotRef.Name, "user")
			if isUsers && entry.Use == holds.Dangling && !entry.Terminating && (entry.Role == holds.RoleUser || entry.Role == holds.RoleRestored) {
				snapshot := metav1.ObjectMeta{Namespace: namespace, Name: entry.Content.Spec.VolumeSnapshotRef.Name}
				_ = a.ledger.Bind(ctx, holds.Pair{Attempt: a.next(), Snapshot: snapshot, Storage: holds.Describe(entry.Content, "")})
				return
			}
		}
	}
}

var silent = &logrus.Logger{Level: logrus.PanicLevel}

// runDeleteAction is Velero deleting a backup that has a tarball.
func (a actor) runDeleteAction(ctx context.Context, backup *modelBackup) {
	backup.object.Status.Phase = velerov1.BackupPhaseDeleting
	deletion := backupplugin.NewDeletion(&plugin.Host{Log: silent, Client: a, Ledger: a.ledger}, backup.object.DeepCopy())
	_ = deletion.Item(ctx, &unstructured.Unstructured{Object: map[string]any{"kind": "Namespace"}})
}

// leaveToController is Velero deleting a backup that has none.
func (a actor) leaveToController(ctx context.Context, backup *modelBackup) {
	backup.object.Status.Phase = velerov1.BackupPhaseDeleting
	a.runController(ctx)
}

// releaseByHand is kubectl delete backup, and then holdfast snapshots release --backup ID --destroy.
func (a actor) releaseByHand(ctx context.Context, backup *modelBackup) {
	a.backupList = without(a.backupList, backup.object)
	backups, err := holds.ListBackupsTrusting(ctx, a, veleroNamespace)
	if err != nil {
		return
	}
	plan, err := a.ledger.PlanRelease(ctx, holds.ReleaseRequest{Backups: []string{backup.hold.ID}, Destroy: true}, backups)
	if err == nil {
		_ = a.ledger.CarryOutRelease(ctx, plan)
	}
}

// runController is one sweep of a controller that has just started.
func (a actor) runController(ctx context.Context) {
	reconciler := holdscontroller.NewReconciler(a, 1, silent, &record.FakeRecorder{})
	for _, backup := range a.backupList {
		reconciler.NoteBackup(backup.DeepCopy())
	}
	_, _ = reconciler.Reconcile(ctx, holdscontroller.Sweep{})
}
