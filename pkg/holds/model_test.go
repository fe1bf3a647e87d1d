package holds_test

import (
	"context"
	"flag"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

const (
	stepsPerHistory = 200
	veleroNamespace = "velero"
)

var (
	histories  = flag.Uint64("histories", 2500, "how many seeded histories the holds model runs")
	namespaces = []string{"shop", "twin"}
	classes    = []string{"Delete", "Delete", "Retain"}
)

// history is one seeded run: users, controllers, and up to two actors that interleave at every API call.
type history struct {
	*cluster
	random  *rand.Rand
	backups []*modelBackup
	running []process
	// retained has the handles whose user asked for Retain.
	retained []string
	log      []string
	// withGroups makes users and backups take group snapshots.
	withGroups bool
}

type process struct {
	step func() (struct{}, bool)
	kill func()
}

func pick[T any](h *history, choices []T) (chosen T) {
	if len(choices) > 0 {
		chosen = choices[h.random.IntN(len(choices))]
	}
	return chosen
}

func (h *history) start(title string, work func(actor)) {
	h.log = append(h.log, title)
	step, kill := iter.Pull(func(yield func(struct{}) bool) {
		dead := false
		work(h.actor(func() bool {
			dead = dead || !yield(struct{}{})
			return !dead
		}))
	})
	step()
	h.running = append(h.running, process{step, kill})
}

func (h *history) step(ctx context.Context) {
	switch roll := h.random.IntN(100); {
	case roll < 52 && len(h.running) > 0:
		i := h.random.IntN(len(h.running))
		if h.random.IntN(40) == 0 {
			h.log = append(h.log, "kill")
			h.running[i].kill()
		}
		if _, more := h.running[i].step(); !more {
			h.running = slices.Delete(h.running, i, i+1)
		}
	case roll < 76:
		if chore := pick(h, h.chores()); chore != nil {
			chore()
		}
	case roll < 84:
		h.userActs(pick(h, namespaces))
	case len(h.running) < 2:
		h.startActor(ctx, pick(h, namespaces))
	}
}

func (h *history) userActs(namespace string) {
	switch h.random.IntN(8) {
	case 0:
		if h.withGroups {
			h.takeGroupSnapshot(namespace)
		} else {
			h.takeSnapshot(namespace)
		}
	case 1:
		if group := pick(h, h.groups.snapshotList); group != nil && strings.HasPrefix(group.Name, "user") {
			h.log = append(h.log, "delete group snapshot "+kube.Name(group))
			h.groups.deleteGroupSnapshot(group)
		}
		if snapshot := pick(h, h.snapshotList); snapshot != nil && strings.HasPrefix(snapshot.Name, "user") {
			h.log = append(h.log, "delete snapshot "+kube.Name(snapshot))
			markDeleted(snapshot)
		}
	case 2:
		h.deleteNamespace(namespace)
	case 3, 4:
		if claim := pick(h, h.claimList); claim != nil {
			claim.Status.Phase = corev1.ClaimBound
		}
	case 5:
		// No restore pauses for this long between two calls.
		if len(h.running) == 0 {
			time.Sleep(2 * holds.ArrivalGrace)
		}
	case 6, 7:
		if backup := pick(h, h.backups); backup != nil {
			h.meddle(backup, namespace)
		}
	}
}

func (h *history) takeSnapshot(namespace string) {
	snapshot := &holds.Snapshot{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "user" + h.next()}}
	snapshot.Spec.Source.PersistentVolumeClaimName, snapshot.Spec.VolumeSnapshotClassName = ptr.To("data"), ptr.To(pick(h, classes))
	h.log = append(h.log, "snapshot "+kube.Name(snapshot)+" "+*snapshot.Spec.VolumeSnapshotClassName)
	h.addSnapshot(snapshot)
	h.finishCut(h.beginCut(named(h.snapshotList, namespace, snapshot.Name)))
	if *snapshot.Spec.VolumeSnapshotClassName == "Retain" {
		h.retained = append(h.retained, holds.HandleOf(h.contentOf(snapshot)).ID)
	}
}

func (h *history) deleteNamespace(namespace string) {
	h.log = append(h.log, "delete namespace "+namespace)
	for _, snapshot := range slices.Concat(h.snapshotList, h.groups.snapshotList) {
		if snapshot.Namespace == namespace {
			markDeleted(snapshot)
		}
	}
	h.claimList = slices.DeleteFunc(h.claimList, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Namespace == namespace })
}

func (h *history) startActor(ctx context.Context, namespace string) {
	// Velero neither restores nor deletes a backup that is running.
	backup := pick(h, slices.DeleteFunc(slices.Clone(h.backups), func(b *modelBackup) bool { return b.running || b.deleting() }))
	switch roll := h.random.IntN(10); {
	case roll < 1:
		h.start("rebind into "+namespace, func(a actor) { a.rebind(ctx, namespace) })
	case roll < 3:
		h.start("controller", func(a actor) { a.runController(ctx) })
	case roll < 4 || backup == nil:
		h.startBackup(ctx, namespace)
	case roll < 8:
		h.start("restore "+backup.hold.Backup+" into "+namespace, func(a actor) { a.restore(ctx, backup, namespace) })
	default:
		way := h.chooseDeletion(backup)
		h.start("delete "+backup.hold.Backup+" by "+way, func(a actor) { backup.deletion(a, ctx, backup) })
	}
}

func (h *history) startBackup(ctx context.Context, namespace string) {
	object := &velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Namespace: veleroNamespace, Name: "backup" + h.next(), UID: h.newUID()}}
	object.Status.Phase = velerov1.BackupPhaseInProgress
	kube.Annotate(object, keys.BackupIdentity, records.NewIdentity(object).String())
	backup := &modelBackup{object: object, hold: holds.Hold{ID: string(object.UID), Backup: kube.Name(object)}, snapshots: map[string]records.Storage{}, running: true}
	backup.groups, backup.inGroup = map[string]string{}, h.withGroups
	h.backups, h.backupList = append(h.backups, backup), append(h.backupList, object)
	class := pick(h, classes)
	end := pick(h, []velerov1.BackupPhase{velerov1.BackupPhasePartiallyFailed, velerov1.BackupPhaseFailed})
	h.start(backup.hold.Backup+" of "+namespace+", class "+class, func(a actor) {
		a.backUp(ctx, backup, namespace, class)
		backup.running, object.Status.Phase = false, end
	})
}

func (h *history) chooseDeletion(backup *modelBackup) (way string) {
	// A synced Backup that has no hold left cannot prove to the controller which cuts are its own.
	synced := string(backup.object.UID) != backup.hold.ID
	switch roll := h.random.IntN(4); {
	case roll == 0:
		backup.deletion = actor.releaseByHand
		return "hand"
	case roll == 1 && !synced:
		backup.deletion = actor.leaveToController
		return "the controller"
	}
	backup.deletion = actor.runDeleteAction
	return "the plugin"
}

// meddle does to a backup what is not meant to change what it holds.
func (h *history) meddle(backup *modelBackup, namespace string) {
	switch roll := h.random.IntN(3); {
	case roll == 0:
		h.log = append(h.log, "a tenant imitates "+backup.hold.Backup)
		imitation := backup.object.DeepCopy()
		imitation.Namespace, imitation.UID, imitation.Status.Phase = namespace, h.newUID(), velerov1.BackupPhaseDeleting
		h.backupList = append(h.backupList, imitation)
	case roll == 1 && !backup.running && !backup.deleting():
		h.log = append(h.log, "sync "+backup.hold.Backup)
		backup.object.UID = h.newUID()
	case roll == 2 && backup.running:
		for _, content := range h.allContents() {
			if isCutOf(content, backup) && holds.Tracked(content) && content.Annotations[holds.BeingDeletedKey] == "" {
				h.log = append(h.log, "the sidecar erases the annotations of "+content.Name)
				// What says that it is a member, or has members, was there from the start.
				maps.DeleteFunc(content.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, keys.Prefix) })
				content.ResourceVersion = h.next()
			}
		}
	}
}

func isCutOf(content *holds.Content, backup *modelBackup) bool {
	return strings.HasPrefix(content.Spec.VolumeSnapshotRef.Name, holds.CutGenerateName(backup.hold.ID)) || content.Labels[keys.CutFor] == backup.hold.ID
}

// mayKeep reports whether a content that a backup did not record may stay until that backup is deleted.
func mayKeep(backup *modelBackup, content *holds.Content) bool {
	held := slices.ContainsFunc(holds.On(content), func(hold holds.Hold) bool { return hold.ID == backup.hold.ID })
	looksRecorded := backup.object.Status.Phase == velerov1.BackupPhasePartiallyFailed && content.Spec.DeletionPolicy == holds.Retain
	synced := string(backup.object.UID) != backup.hold.ID
	return !backup.deleting() && (held || isCutOf(content, backup) && (looksRecorded || synced))
}

// needs says who needs each handle.
func (h *history) needs() map[string]string {
	needs := map[string]string{}
	for _, handle := range h.retained {
		needs[handle] = "its policy Retain"
	}
	for _, backup := range h.backups {
		for _, storage := range backup.recorded() {
			if !backup.deleting() {
				needs[storage.Handle] = backup.hold.ID
			}
		}
	}
	for _, kind := range []*cluster{h.cluster, h.groups} {
		for _, snapshot := range kind.snapshotList {
			// A member goes with a VolumeGroupSnapshot that is deleted.
			owner := h.ownerOf(snapshot)
			going := snapshot.DeletionTimestamp != nil || groups.OwnerOf(snapshot) != nil && (owner == nil || owner.DeletionTimestamp != nil)
			if content := kind.contentOf(snapshot); content != nil && !going && holds.HandleOf(content).ID != "" {
				needs[holds.HandleOf(content).ID] = snapshot.Name
			}
		}
	}
	return needs
}

func (h *history) loss() error {
	for handle, by := range h.spreadOverGroups(h.needs()) {
		if !h.stored[handle] {
			return fmt.Errorf("%s was destroyed, though %s needs it", handle, by)
		}
	}
	for _, snapshot := range h.snapshotList {
		if snapshot.DeletionTimestamp == nil && snapshot.Spec.Source.VolumeSnapshotContentName != nil && h.contentOf(snapshot) == nil {
			return fmt.Errorf("%s lost its content", snapshot.Name)
		}
	}
	for _, claim := range h.claimList {
		if source := named(h.snapshotList, claim.Namespace, holds.SourceSnapshot(claim)); claim.Status.Phase != corev1.ClaimBound && (source == nil || source.DeletionTimestamp != nil) {
			return fmt.Errorf("claim %s lost its working pair before it was bound", claim.Name)
		}
	}
	return nil
}

func (h *history) killAll() {
	for _, process := range h.running {
		process.kill()
	}
	h.running = nil
}

// rest lets everything finish, as the controller would, and then looks for leaks.
func (h *history) rest(ctx context.Context) error {
	h.killAll()
	// Others act between its calls, or it would wait in vain.
	controller := h.actor(func() bool {
		if chore := pick(h, h.chores()); chore != nil {
			chore()
		}
		return true
	})
	for before := -1; before != h.serial || len(h.chores()) > 0; {
		before = h.serial
		time.Sleep(2 * holds.ArrivalGrace)
		for chores := h.chores(); len(chores) > 0; chores = h.chores() {
			pick(h, chores)()
		}
		for _, backup := range h.backups {
			if backup.deleting() && !backup.released {
				backup.deletion(controller, ctx, backup)
				backup.released, h.backupList = true, without(h.backupList, backup.object)
			}
		}
		controller.runController(ctx)
		if err := h.loss(); err != nil {
			return err
		}
	}
	needs := h.needs()
	for _, content := range h.allContents() {
		if slices.ContainsFunc(h.backups, func(b *modelBackup) bool { return mayKeep(b, content) }) {
			needs[holds.HandleOf(content).ID] = "a backup that did not record it"
		}
	}
	needs = h.spreadOverGroups(needs)
	for handle := range h.stored {
		if needs[handle] == "" {
			return fmt.Errorf("%s leaked in storage", handle)
		}
	}
	for _, content := range h.allContents() {
		if needs[holds.HandleOf(content).ID] == "" {
			return fmt.Errorf("content %s leaked", content.Name)
		}
	}
	return nil
}

func (h *history) run(ctx context.Context) error {
	if h.withGroups {
		h.takeGroupSnapshot("shop")
	} else {
		h.takeSnapshot("shop")
	}
	for range stepsPerHistory {
		h.step(ctx)
		if err := h.loss(); err != nil {
			return err
		}
	}
	if err := h.rest(ctx); err != nil {
		return err
	}
	for _, namespace := range namespaces {
		h.deleteNamespace(namespace)
	}
	for _, backup := range h.backups {
		if !backup.deleting() {
			h.log = append(h.log, "delete "+backup.hold.Backup+" by "+h.chooseDeletion(backup))
		}
	}
	if err := h.rest(ctx); err != nil {
		return err
	}
	if i := slices.IndexFunc(h.allContents(), holds.Tracked); i >= 0 {
		return fmt.Errorf("content %s kept its marks", h.allContents()[i].Name)
	}
	return nil
}

func (h *history) describeContents() string {
	var text strings.Builder
	for _, content := range h.allContents() {
		fmt.Fprintln(&text, holds.HandleOf(content).ID, content.Spec.VolumeSnapshotRef.Name, content.Spec.DeletionPolicy, content.DeletionTimestamp, content.Annotations)
	}
	return text.String()
}

func TestNoHistoryLosesOrLeaksASnapshot(t *testing.T) { runHistories(t, *histories, false) }

func TestNoHistoryLosesOrLeaksAGroup(t *testing.T) { runHistories(t, *histories/2, true) }

func useModelGroups(t *testing.T) {
	realView := *holds.ViewGroups
	t.Cleanup(func() { *holds.ViewGroups = realView })
	*holds.ViewGroups = func(c client.Client) client.Client { return c.RESTMapper().(wayToGroups).groups }
}

func runHistories(t *testing.T, count uint64, withGroups bool) {
	useModelGroups(t)
	// In the bubble, the product's own waits take no time.
	synctest.Test(t, func(t *testing.T) {
		for seed := range count {
			h := &history{cluster: newCluster(seed), random: rand.New(rand.NewPCG(seed, 0)), withGroups: withGroups}
			ctx, endWatches := context.WithCancel(t.Context())
			err := h.run(ctx)
			h.killAll()
			endWatches()
			if err != nil {
				t.Fatalf("seed %d: %v, after:\n%s\nwith these contents:\n%s", seed, err, strings.Join(h.log, "\n"), h.describeContents())
			}
		}
	})
}
