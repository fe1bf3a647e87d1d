package holds

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// ErrBackupDeleting means that the backup is in phase Deleting.
var ErrBackupDeleting = errors.New("the backup is being deleted")

// Secure returns the name of a content that has a backup's hold on a recorded snapshot. Where there is
// none, as in a new cluster, it makes an anchor. wanted must fail once the backup is being deleted.
// A member's group is secured too.
func (l *Ledger) Secure(ctx context.Context, hold Hold, storage records.Storage, wanted func(context.Context) error) (string, error) {
	if err := l.secureGroup(ctx, hold, storage, wanted); err != nil {
		return "", err
	}
	anchor := l.newAnchor(hold.ID, storage)
	for _, name := range []string{storage.Content, anchor.Name} {
		if holds, err := l.stillHolds(ctx, name, hold.ID, HandleOf(anchor)); holds || err != nil {
			return name, err
		}
	}
	if err := wanted(ctx); err != nil {
		return "", err
	}
	putHold(anchor, hold)
	if err := client.IgnoreAlreadyExists(l.create(ctx, anchor)); err != nil {
		return "", fmt.Errorf("making %s %s to hold the snapshot: %w", KindOf(anchor), anchor.Name, err)
	}
	anchor, err := l.store.content(ctx, anchor.Name)
	if err != nil {
		return "", err
	}
	if anchor == nil {
		return "", ErrGoing
	}
	// An anchor that was there already may have lost its hold.
	if err := l.holdOwn(ctx, hold, []*Content{anchor}, nil, []error{nil})[0]; err != nil {
		return "", err
	}
	// A deletion that began meanwhile may have listed the contents before the anchor existed.
	err = wanted(ctx)
	if errors.Is(err, ErrBackupDeleting) {
		err = errors.Join(err, l.removeHold(ctx, anchor, hold.ID, ErrBackupDeleting.Error()))
	}
	return anchor.Name, err
}

func (l *Ledger) stillHolds(ctx context.Context, name, id string, handle Handle) (bool, error) {
	if name == "" {
		return false, nil
	}
	content, err := l.store.content(ctx, name)
	if content == nil {
		return false, err
	}
	return HandleOf(content) == handle && keepsHold(content, id), nil
}

func keepsHold(content *Content, id string) bool {
	return hasHold(content, id) && content.DeletionTimestamp == nil && content.Spec.DeletionPolicy == Retain
}

// AnchorForDeletion makes an anchor without a hold for a cut whose backup is being deleted and whose content
// this cluster lacks, so that Settle finds it.
func (l *Ledger) AnchorForDeletion(ctx context.Context, id string, cut records.Storage) error {
	return client.IgnoreAlreadyExists(l.create(ctx, l.newAnchor(id, cut)))
}

// AnchorName is the name that a backup's anchor for a snapshot has, if there is one.
func AnchorName(id string, storage records.Storage) string {
	return "holdfast-anchor-" + kube.Digest(id, storage.Driver, storage.Handle)
}

func (l *Ledger) newAnchor(id string, storage records.Storage) *Content {
	if !storage.Cut {
		// The other backups' holds went with the recorded content, so it is unknown who else needs this snapshot.
		storage.Policy = Retain
	}
	name := AnchorName(id, storage)
	// No VolumeSnapshot can have this UID, so nobody can bind the anchor.
	anchor := newContent(name, RoleAnchor, storage, corev1.ObjectReference{Namespace: metav1.NamespaceSystem, Name: name, UID: types.UID(name)})
	// Like any content without a VolumeSnapshot, it must go when somebody deletes it, and not stay Terminating.
	markBeingDeleted(anchor)
	l.noteGroup(anchor, storage.Group)
	return anchor
}
