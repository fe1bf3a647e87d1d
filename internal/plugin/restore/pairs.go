package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// makePair makes a new VolumeSnapshotContent and its VolumeSnapshot, a pair, for a snapshot that the backup recorded in the namespace origin.
func (s *Session) makePair(ctx context.Context, backup records.Identity, origin string, pair holds.Pair) error {
	classes, err := s.snapshotClasses()
	if kube.NotServed(err) {
		return errors.New("this cluster has no VolumeSnapshot CRDs. Install the snapshot controller, and restore again")
	}
	if err != nil {
		return err
	}
	storage := &pair.Storage
	if class := classes.StandIn(storage.Driver, storage.Class); class != storage.Class {
		s.Log.Infof("%s: VolumeSnapshotClass %s is missing, so it gets class %q", subject(pair), storage.Class, class)
		storage.Class = class
	}
	return s.bindPair(ctx, s.Ledger, backup, origin, pair)
}

// bindPair is makePair once the class is settled, for a single snapshot or for a group.
func (s *Session) bindPair(ctx context.Context, ledger *holds.Ledger, backup records.Identity, origin string, pair holds.Pair) error {
	settings, err := s.settings()
	if err != nil {
		return err
	}
	storage := &pair.Storage
	pair.Attempt, pair.Foreign = string(s.restore.UID), storage.Cluster != settings.cluster
	if !pair.NeedsNoHold() {
		// The hold comes first: a pair on a cut that nothing holds would take the backup's data with it.
		pair.HoldID = backup.ID
		hold := holds.Hold{ID: backup.ID, Backup: kube.Name(settings.backup)}
		pair.Holder, err = ledger.Secure(ctx, hold, *storage, s.backupWanted)
		if err != nil {
			return withWayOut(err)
		}
	}
	if secret := storage.DeletionSecret; secret != nil && secret.Namespace == origin {
		storage.DeletionSecret = &corev1.SecretReference{Namespace: s.target(origin), Name: secret.Name}
	}
	return withWayOut(ledger.Bind(ctx, pair))
}

const (
	// headStart is how long a claim waits for its VolumeSnapshot. The provisioner backs off for a second from one that is not ready.
	headStart = time.Second
	// slowConfirmation is a wait that is not worth repeating. Velero offers claims one by one, so their waits add up, and their back-offs do not.
	slowConfirmation = 300 * time.Millisecond
)

func (s *Session) giveHeadStart(ctx context.Context, namespace, name string) {
	if s.slowSnapshots {
		return
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, headStart)
	defer cancel()
	_, err := kube.Await(ctx, s.Client, namespace, name, func(snapshot *holds.Snapshot) bool { return snapshot == nil || snapshots.Ready(snapshot) })
	s.slowSnapshots = err != nil || time.Since(began) > slowConfirmation
}

func subject(pair holds.Pair) string {
	if pair.Claim != "" {
		return pair.Snapshot.Namespace + "/" + pair.Claim
	}
	return "VolumeSnapshot " + kube.Name(&pair.Snapshot)
}

func withWayOut(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, holds.ErrGoing), errors.Is(err, holds.ErrBackupDeleting):
		return fmt.Errorf("%w. Restore from another backup", err)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w. Raise the quota or lift the rule, and restore again", err)
	}
	return fmt.Errorf("%w. Put that right, and restore again", err)
}

// tidy settles some handles, which removes working pairs that are spent and contents whose snapshot was refused.
func (s *Session) tidy(ctx context.Context, only func(holds.Handle) bool) {
	// Only its own steps are waited for: anybody can keep a VolumeSnapshot of theirs Terminating.
	var stepped kube.SyncMap[holds.Handle, bool]
	_, err := s.Ledger.Settle(ctx, holds.SettleOptions{
		Only: only, Patience: progressPatience,
		Await: func(handle holds.Handle) bool {
			awaited, _ := stepped.Load(handle)
			return awaited
		},
		Report: func(standing holds.Standing, step holds.Step) {
			stepped.Store(standing.Handle, true)
			holds.LogSteps(s.Log)(standing, step)
		},
	})
	if err != nil {
		s.Log.Warnf("Spare VolumeSnapshotContents stay until the next backup is deleted: %v", err)
	}
}

func handleOf(storage records.Storage) holds.Handle {
	return holds.Handle{Driver: storage.Driver, ID: storage.Handle}
}
