package swap

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/volumes"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// The names of temporary claims start with one of these.
const (
	temporaryPrefix = "holdfast-swap-"
	OpenPrefix      = "holdfast-open-"
)

// IsTemporary reports whether a claim's name is one under which a copy of a snapshot is provisioned.
func IsTemporary(claim string) bool {
	return strings.HasPrefix(claim, temporaryPrefix) || strings.HasPrefix(claim, OpenPrefix)
}

// Snapshot is a snapshot in storage that a swap provisions its volume from.
type Snapshot struct {
	Storage records.Storage
	// Name is set for a VolumeSnapshot of the namespace, which is used as it is.
	Name string
	// Backup holds it. It is nil for a snapshot that only a dangling content leads to.
	Backup *velerov1.Backup
	// Volume is what the new volume takes over from the one that the snapshot was taken of. It may be nil.
	Volume *records.Volume
}

func (s *Snapshot) handle() holds.Handle {
	return holds.Handle{Driver: s.Storage.Driver, ID: s.Storage.Handle}
}

// TemporaryName is the same in every run, so that a later one goes on with the volume that an earlier one asked for.
func (s *Swap) TemporaryName() string {
	return cmp.Or(s.Under, temporaryPrefix+kube.Digest(s.Claim.Name, s.Snapshot.Storage.Driver, s.Snapshot.Storage.Handle))
}

// Provision gives a Volume to each swap that has only a Snapshot, under a temporary claim. It ends at the first failure.
func (w Swapper) Provision(ctx context.Context, swaps []*Swap) error {
	handles := map[holds.Handle]bool{}
	for _, s := range swaps {
		if s.Volume == nil {
			handles[s.Snapshot.handle()] = true
		}
	}
	if len(handles) == 0 {
		return nil
	}
	untilFailure, fail := context.WithCancel(ctx)
	defer fail()
	errs := w.Ledger.Each(len(swaps), func(i int) error {
		s := swaps[i]
		if s.Volume != nil {
			return nil
		}
		w.Say("Provisioning a volume for PVC %s from snapshot %s.", s.Claim.Name, s.Snapshot.Storage.Handle)
		err := w.provision(untilFailure, s)
		anotherFailed := untilFailure.Err() != nil && ctx.Err() == nil
		if err == nil || anotherFailed {
			return nil
		}
		fail()
		return fmt.Errorf("no volume could be provisioned for PVC %s, under the temporary PVC %s: %w", kube.Name(s.Claim), s.TemporaryName(), err)
	})
	// A working VolumeSnapshot is known to be spent for as long as its claim is there and bound.
	_, err := w.Ledger.Settle(ctx, holds.SettleOptions{Only: holds.Among(handles), Patience: settlePatience})
	if err != nil && ctx.Err() == nil {
		w.Say("Spare VolumeSnapshots stay until the controller or the next backup's deletion removes them: %v", err)
	}
	return errors.Join(errs...)
}

const (
	settlePatience  = 2 * time.Second
	placeAgainEvery = 5 * time.Second
)

// teller returns a function that says each error of storage's once, so that nobody waits out a timeout without knowing why.
func (w Swapper) teller(s *Swap) func(snapshots.Verdict) {
	var told string
	return func(verdict snapshots.Verdict) {
		if verdict.State == snapshots.StateErring && verdict.Cause != told {
			told = verdict.Cause
			w.Say("Still waiting for the volume of PVC %s: %s", s.Claim.Name, told)
		}
	}
}

// sourceFor names the VolumeSnapshot of a temporary claim, which may not exist yet.
func (w Swapper) sourceFor(ctx context.Context, s *Swap, claim *corev1.PersistentVolumeClaim) (string, error) {
	if s.Snapshot.Name != "" {
		return s.Snapshot.Name, nil
	}
	if claim != nil && snapshots.RestoredFrom(claim, s.Snapshot.Storage) {
		return holds.SourceSnapshot(claim), nil
	}
	// That of an earlier swap can stay Terminating for minutes, until the provisioner takes its finalizer off.
	for attempt := 0; ; attempt++ {
		name := snapshots.WorkingName(s.Snapshot.Storage, strconv.Itoa(attempt), s.TemporaryName())
		existing, err := kube.Find[holds.Snapshot](ctx, w.Client, w.Namespace, name)
		if existing == nil || existing.DeletionTimestamp == nil {
			return name, err
		}
	}
}

func (w Swapper) provision(ctx context.Context, s *Swap) error {
	began, name := time.Now(), s.TemporaryName()
	claim, err := kube.Find[corev1.PersistentVolumeClaim](ctx, w.Client, w.Namespace, name)
	if err != nil {
		return err
	}
	source, err := w.sourceFor(ctx, s, claim)
	if err != nil {
		return err
	}
	var fit snapshots.Fit
	if claim == nil || claim.Status.Phase != corev1.ClaimBound {
		if fit, err = w.fitOf(ctx, s); err != nil {
			return err
		}
	}
	if s.Snapshot.Name == "" && (claim == nil || claim.Status.Phase != corev1.ClaimBound) {
		if err := w.makeWorkingSnapshot(ctx, s, source); err != nil {
			return err
		}
	}
	if claim == nil {
		if err := w.createTemporaryClaim(ctx, s, source, fit); err != nil {
			return err
		}
	}
	inspector := snapshots.Inspector{Client: w.Client, Since: began}
	var known snapshots.ClaimFacts
	var placed time.Time
	tell := w.teller(s)
	err = kube.Until(ctx, func() (string, error) {
		known, err = inspector.Claim(ctx, w.Namespace, name, snapshots.Origin{Snapshot: source})
		if err != nil {
			return "", err
		}
		verdict := snapshots.JudgeClaim(known, time.Now())
		tell(verdict)
		switch verdict.State {
		case snapshots.StateFailed:
			return "", errors.New(verdict.Cause)
		case snapshots.StateErring:
			// The provisioner takes the node off a claim for which storage has no room, and then does not try again.
			if time.Since(placed) > placeAgainEvery {
				placed = time.Now()
				return "storage: " + verdict.Cause, w.place(ctx, s, fit, known.Claim)
			}
		case snapshots.StateUnverified:
			return "a node", w.place(ctx, s, fit, known.Claim)
		case snapshots.StateRestored:
			return "", nil
		}
		return "storage: " + verdict.Cause, nil
	})
	if err != nil {
		return err
	}
	if old := s.Snapshot.Volume; old != nil {
		if err := volumes.Inherit(ctx, w.Client, known.Claim, volumes.Predecessor{Volume: *old, Restored: known.Claim.CreationTimestamp.Time}); err != nil {
			return err
		}
	}
	s.Volume, s.temporary = known.Volume, known.Claim.UID
	return w.expand(ctx, s, known.Claim)
}

// makeWorkingSnapshot makes the VolumeSnapshot that the temporary claim is provisioned from, and waits until it is ready.
func (w Swapper) makeWorkingSnapshot(ctx context.Context, s *Swap, name string) error {
	exists, err := snapshots.AlreadyPaired(ctx, w.Client, w.Namespace, name, s.Snapshot.handle())
	if err == nil && !exists {
		err = w.bindPair(ctx, s, name)
	}
	if err != nil {
		return err
	}
	// The provisioner backs off from a VolumeSnapshot that is not ready.
	inspector, tell := snapshots.Inspector{Client: w.Client}, w.teller(s)
	return kube.Until(ctx, func() (string, error) {
		snapshot, err := kube.Find[holds.Snapshot](ctx, w.Client, w.Namespace, name)
		if err != nil {
			return "", err
		}
		known, err := inspector.Snapshot(ctx, snapshot)
		verdict := snapshots.JudgeSnapshot(known, time.Now())
		tell(verdict)
		if err == nil && verdict.State == snapshots.StateFailed {
			err = errors.New(verdict.Cause)
		}
		if verdict.Pending() {
			return "storage: " + verdict.Cause, err
		}
		return "", err
	})
}

func (w Swapper) bindPair(ctx context.Context, s *Swap, name string) error {
	classes, err := snapshots.ListClasses(ctx, w.Client)
	if err != nil {
		return err
	}
	cluster, err := kube.ClusterID(ctx, w.Client)
	if err != nil {
		return err
	}
	pair := holds.Pair{Attempt: rand.Text(), Storage: s.Snapshot.Storage, Claim: s.TemporaryName()}
	pair.Snapshot.Namespace, pair.Snapshot.Name = w.Namespace, name
	pair.Storage.Class = classes.StandIn(pair.Storage.Driver, pair.Storage.Class)
	pair.Foreign = pair.Storage.Cluster != "" && pair.Storage.Cluster != cluster
	if backup := s.Snapshot.Backup; backup != nil && !pair.NeedsNoHold() {
		// The hold comes first: a pair on a backup's snapshot that nothing holds would take the backup's data with it.
		pair.HoldID = records.HoldID(backup)
		hold := holds.Hold{ID: pair.HoldID, Backup: kube.Name(backup)}
		pair.Holder, err = w.Ledger.Secure(ctx, hold, pair.Storage, func(ctx context.Context) error { return w.backupWanted(ctx, backup) })
		if err != nil {
			return err
		}
	}
	return w.Ledger.Bind(ctx, pair)
}

func (w Swapper) backupWanted(ctx context.Context, backup *velerov1.Backup) error {
	current, err := kube.Find[velerov1.Backup](ctx, w.Client, backup.Namespace, backup.Name)
	if err == nil && (current == nil || current.Status.Phase == velerov1.BackupPhaseDeleting) {
		return holds.ErrBackupDeleting
	}
	return err
}

// createTemporaryClaim gives the claim none of the real one's labels, so that nothing that manages that takes it for its own.
func (w Swapper) createTemporaryClaim(ctx context.Context, s *Swap, source string, fit snapshots.Fit) error {
	live, err := kube.Find[corev1.PersistentVolumeClaim](ctx, w.Client, w.Namespace, s.Claim.Name)
	if err != nil {
		return err
	}
	models := []*corev1.PersistentVolumeClaim{s.Claim}
	if live != nil {
		models = append(models, live)
	}
	class, err := w.classFor(ctx, s.Snapshot.Storage.Driver, models)
	if err != nil {
		return err
	}
	claim := snapshots.ClaimFrom(w.Namespace, s.TemporaryName(), source, class, s.Snapshot.Storage)
	// A copy is worth neither a backup nor a place in the trash.
	claim.Labels = map[string]string{velerov1.ExcludeFromBackupLabel: "true"}
	claim.Annotations = map[string]string{keys.CopyOf: s.Claim.Name, keys.Mode: "unmanaged"}
	for _, model := range models {
		if len(model.Spec.AccessModes) > 0 {
			claim.Spec.AccessModes, claim.Spec.VolumeAttributesClassName = model.Spec.AccessModes, model.Spec.VolumeAttributesClassName
		}
		// The claim may have grown since the snapshot, and a claim that asks for more than a volume has does not bind it.
		claim.Spec.Resources.Requests[corev1.ResourceStorage] = larger(*claim.Spec.Resources.Requests.Storage(), *model.Spec.Resources.Requests.Storage())
	}
	fitToDriver(claim, fit)
	if s.Snapshot.Storage.VolumeMode == "" && s.Claim.Spec.VolumeMode != nil {
		claim.Spec.VolumeMode = s.Claim.Spec.VolumeMode
	}
	if claim.Spec.Resources.Requests.Storage().IsZero() {
		return errors.New("the snapshot's size is unknown. Create the PVC, blank, and run this again")
	}
	return client.IgnoreAlreadyExists(w.Client.Create(ctx, claim))
}

func larger(a, b resource.Quantity) resource.Quantity {
	if a.Cmp(b) < 0 {
		return b
	}
	return a
}

// classFor returns the class of the last model whose class can read a driver's snapshots, or else any that can.
func (w Swapper) classFor(ctx context.Context, driver string, models []*corev1.PersistentVolumeClaim) (string, error) {
	var chosen *storagev1.StorageClass
	for _, model := range models {
		class, err := volumes.FindClass(ctx, w.Client, volumes.ClassOf(model))
		if err != nil {
			return "", err
		}
		if class != nil && class.Provisioner == driver {
			chosen = class
		}
	}
	if chosen != nil {
		return chosen.Name, nil
	}
	return snapshots.StorageClassFor(ctx, w.Client, driver)
}
