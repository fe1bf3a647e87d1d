package holds

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// SecureCut makes sure that a running backup still holds a cut whose VolumeSnapshot has gone. A snapshot controller that had
// not yet seen the hold has erased it, and it is put back; or has deleted the content, and an anchor takes its place.
func (l *Ledger) SecureCut(ctx context.Context, hold Hold, cut records.Storage, claim types.NamespacedName) error {
	own, err := l.contentOf(ctx, cut)
	if err != nil {
		return err
	}
	if own == nil {
		return l.AnchorCut(ctx, hold, cut, claim)
	}
	if keepsHold(own, hold.ID) {
		return nil
	}
	if err := l.HoldCut(ctx, hold, own, claim.Name); !errors.Is(err, ErrGoing) {
		return err
	}
	return l.AnchorCut(ctx, hold, cut, claim)
}

// AnchorCut puts a running backup's hold on an anchor, for a cut whose own content is being deleted or may yet be.
// It looks for no other content of the handle: nothing is restored from a backup before it ends.
func (l *Ledger) AnchorCut(ctx context.Context, hold Hold, cut records.Storage, claim types.NamespacedName) error {
	anchor := l.newAnchor(hold.ID, cut)
	annotate(anchor, keys.Origin, claim.String())
	putHold(anchor, hold)
	if err := client.IgnoreAlreadyExists(l.create(ctx, anchor)); err != nil {
		return fmt.Errorf("making %s %s to hold the snapshot: %w", KindOf(anchor), anchor.Name, err)
	}
	// An anchor that was there already may be on its way out.
	if holds, err := l.stillHolds(ctx, anchor.Name, hold.ID, HandleOf(anchor)); !holds {
		return cmp.Or(err, ErrGoing)
	}
	own, err := l.contentOf(ctx, cut)
	if own == nil {
		return err
	}
	return l.HurryReplaced(ctx, own)
}

// HurryReplaced has the sidecar let go of a cut's deleted content, once an anchor has its hold. Annotations from an old
// cache may say that the snapshot is still being created, or not that it is being deleted, and the content would then stay.
// It returns ErrGoing if the snapshot goes with it.
func (l *Ledger) HurryReplaced(ctx context.Context, own *Content) error {
	switch {
	case own.DeletionTimestamp == nil:
		return nil
	case own.Spec.DeletionPolicy != Retain:
		return ErrGoing
	}
	return ignoreGoing(l.patchWithRetry(ctx, own, func(*Content) error { return nil }, func(content *Content) {
		delete(content.Annotations, beingCreatedKey)
		nudge(content)
	}))
}

// contentOf returns the content that a record names, or nil if that no longer has its snapshot.
func (l *Ledger) contentOf(ctx context.Context, storage records.Storage) (*Content, error) {
	if storage.Content == "" {
		return nil, nil
	}
	content, err := l.store.content(ctx, storage.Content)
	if content == nil || content.Spec.Driver != storage.Driver || HandleOf(content).ID != storage.Handle {
		return nil, err
	}
	return content, nil
}

// CutOf reports whether a content is a cut's own, or an anchor that has taken its place, and returns the claim that was snapshotted.
func CutOf(content *Content) (claim types.NamespacedName, isCut bool) {
	claim.Namespace, claim.Name = origin(content)
	return claim, RoleOf(content) == RoleCut || marksWereErased(content) || metav1.HasAnnotation(content.ObjectMeta, keys.Origin)
}
