package snapshots

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// deletionTimeout bounds the wait for a cut's VolumeSnapshot to go.
const deletionTimeout = 10 * time.Second

// Cutter makes the snapshots of one backup.
type Cutter struct {
	Client  client.WithWatch
	Ledger  *holds.Ledger
	Hold    holds.Hold
	Timeout time.Duration
	// AwaitQuota says that a full quota may only be counting earlier cuts, which have gone.
	AwaitQuota bool
	// ErrorTimeout ends the wait this long after storage first refuses. With zero, errors are waited out until Timeout.
	ErrorTimeout time.Duration
	// UntilReady is for a driver that shows a creationTime before it has taken the snapshot.
	UntilReady bool
	// Urgent is for a pod that is frozen. It costs a second watch, and saves the time that the snapshot controller takes to pass the news on.
	Urgent bool
	// Waiting, if set, is told of each new error that is being waited out.
	Waiting ErrorListener
}

// ErrorListener is told of the errors that a wait outlasts.
type ErrorListener interface {
	WaitingOut(message string)
}

// Cut is a snapshot that storage has taken, and that its backup holds. It may still be uploading.
type Cut struct {
	Snapshot *holds.Snapshot
	Content  *holds.Content
	// Untidy says why the VolumeSnapshot of a second, spare attempt could not be removed.
	Untidy error
}

// cutRequest is what to take a snapshot of, and by when.
type cutRequest struct {
	claim    *corev1.PersistentVolumeClaim
	volume   *corev1.PersistentVolume
	class    string
	deadline time.Time
}

// Cut snapshots a claim, and returns as soon as the application may write again.
func (c Cutter) Cut(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, class string) (Cut, error) {
	first, err := c.create(ctx, claim, class)
	if err != nil {
		return Cut{}, fmt.Errorf("creating a VolumeSnapshot: %w", err)
	}
	request := cutRequest{claim, volume, class, time.Now().Add(c.Timeout)}
	cut, err := c.awaitAndHold(ctx, request, first, controllerIgnores)
	if errors.Is(err, errGaveUp) {
		cut, err = c.cutAgain(ctx, request, cut.Snapshot)
	}
	if err != nil {
		return Cut{}, errors.Join(err, c.Ledger.Abandon(ctx, first))
	}
	return cut, nil
}

func (c Cutter) create(ctx context.Context, claim *corev1.PersistentVolumeClaim, class string) (*holds.Snapshot, error) {
	snapshot := c.newSnapshot(claim.Namespace, class)
	snapshot.Spec.Source.PersistentVolumeClaimName = &claim.Name
	return snapshot, c.submit(ctx, snapshot)
}

// newSnapshot has no source yet.
func (c Cutter) newSnapshot(namespace, class string) *holds.Snapshot {
	return &holds.Snapshot{
		// A generated name cannot be taken beforehand by a snapshot of something else. The label lets a list select cuts.
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: holds.CutGenerateName(c.Hold.ID), Labels: map[string]string{keys.CutFor: c.Hold.ID}},
		Spec:       snapshotv1.VolumeSnapshotSpec{VolumeSnapshotClassName: &class},
	}
}

func (c Cutter) submit(ctx context.Context, snapshot *holds.Snapshot) error {
	backoff := wait.Backoff{Duration: 20 * time.Millisecond, Factor: 1.5, Jitter: 0.5, Steps: 17}
	return retry.OnError(backoff, func(err error) bool {
		// Quota admission conflicts when many are created at once, and then nothing was created.
		return apierrors.IsConflict(err) || c.AwaitQuota && strings.Contains(err.Error(), "exceeded quota")
	}, func() error { return c.Client.Create(ctx, snapshot) })
}

func (c Cutter) awaitAndHold(ctx context.Context, request cutRequest, created *holds.Snapshot, giveUp func(*holds.Content) bool) (cut Cut, err error) {
	waiting, cancel := context.WithDeadline(ctx, request.deadline)
	defer cancel()
	cut, err = c.awaitEither(waiting, created, giveUp)
	if err != nil {
		return cut, err
	}
	if cut.Content == nil {
		cut.Content, err = ContentOf(ctx, c.Client, cut.Snapshot)
	}
	switch {
	case err != nil:
		return Cut{}, err
	case cut.Content == nil || holds.HandleOf(cut.Content).ID == "":
		return Cut{}, errors.New("its VolumeSnapshotContent has no handle")
	case ptr.Deref(cut.Content.Spec.Source.VolumeHandle, "") != request.volume.Spec.CSI.VolumeHandle:
		return Cut{}, errors.New("the PVC was replaced while its snapshot was being taken")
	}
	return cut, c.Ledger.HoldCut(ctx, c.Hold, cut.Content, request.claim.Name)
}

// ErrorSuffix returns a snapshot's error as the end of a sentence, or "" if it has none.
func ErrorSuffix(snapshot *holds.Snapshot) string {
	if snapshot == nil || Complaint(snapshot) == "" {
		return ""
	}
	return " (" + Complaint(snapshot) + ")"
}

// LastWords returns a snapshot's error as the end of a sentence.
//
// Deprecated: Use ErrorSuffix.
func LastWords(snapshot *holds.Snapshot) string { return ErrorSuffix(snapshot) }

// Finish removes the VolumeSnapshot of a cut that is ready. The held content stays.
func (c Cutter) Finish(ctx context.Context, snapshot *holds.Snapshot, storage records.Storage) error {
	if err := client.IgnoreNotFound(destroy.Snapshot(ctx, c.Client, snapshot, "its backup holds the content")); err != nil {
		return err
	}
	gone := c.awaitDeletion(ctx, snapshot)
	claim := client.ObjectKey{Namespace: snapshot.Namespace, Name: ptr.Deref(snapshot.Spec.Source.PersistentVolumeClaimName, "")}
	if err := c.keepHold(ctx, storage, claim, gone); err != nil {
		return err
	}
	return c.Ledger.FreeSourceClaim(ctx, snapshot)
}

// keepHold follows the deletion of a cut's VolumeSnapshot. A snapshot controller that has not yet seen the hold deletes
// the content with it. Storage stays, since the sidecar reads the policy afresh, but the hold needs a new place.
// While the VolumeSnapshot has not gone, that can still happen, and perhaps only after the backup has ended.
func (c Cutter) keepHold(ctx context.Context, storage records.Storage, claim client.ObjectKey, gone bool) error {
	if gone {
		return c.Ledger.SecureCut(ctx, c.Hold, storage, claim)
	}
	return c.Ledger.AnchorCut(ctx, c.Hold, storage, claim)
}

// awaitDeletion waits a little for a snapshot that was deleted, and reports whether it has gone.
func (c Cutter) awaitDeletion(ctx context.Context, snapshot *holds.Snapshot) bool {
	waiting, cancel := context.WithTimeout(ctx, deletionTimeout)
	defer cancel()
	_, err := kube.Follow(waiting, c.Client, snapshot, func(s *holds.Snapshot) bool { return s == nil })
	return err == nil
}
