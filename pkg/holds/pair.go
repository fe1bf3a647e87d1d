package holds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// Pair is a fresh content, and a VolumeSnapshot that names it, on a snapshot in storage.
type Pair struct {
	// Attempt differs between restores, and is the same on a retry.
	Attempt  string
	Snapshot metav1.ObjectMeta
	Storage  records.Storage
	// Claim makes it a working pair, which is removed once that claim is bound.
	Claim  string
	Volume *records.Volume
	// Foreign says that another cluster owns the snapshot. Unless it is a cut, it is never destroyed from here.
	Foreign bool
	// Holder is the content on which Secure found the hold HoldID. Without one, Bind protects every content of the handle.
	Holder, HoldID string
}

// Bind creates a pair. The content comes first: from then on the snapshot counts as needed.
func (l *Ledger) Bind(ctx context.Context, pair Pair) error {
	content, err := pair.content()
	if err != nil {
		return err
	}
	l.noteGroup(content, pair.Storage.Group)
	if err := client.IgnoreAlreadyExists(l.create(ctx, content)); err != nil {
		return fmt.Errorf("creating its %s: %w", KindOf(content), err)
	}
	if err := l.confirmStorage(ctx, pair, content); err != nil {
		return errors.Join(err, l.withdraw(ctx, content.Name))
	}
	snapshot := &Snapshot{ObjectMeta: pair.Snapshot, Spec: snapshotv1.VolumeSnapshotSpec{
		Source:                  snapshotv1.VolumeSnapshotSource{VolumeSnapshotContentName: &content.Name},
		VolumeSnapshotClassName: content.Spec.VolumeSnapshotClassName,
	}}
	if err := l.createSnapshotFor(ctx, content, snapshot); err != nil {
		return errors.Join(fmt.Errorf("creating its %s: %w", strings.TrimSuffix(KindOf(content), "Content"), err), l.withdraw(ctx, content.Name))
	}
	return nil
}

// createSnapshotFor accepts the snapshot of a request that was carried out, and repeated because its answer was lost.
func (l *Ledger) createSnapshotFor(ctx context.Context, content *Content, snapshot *Snapshot) error {
	err := l.store.createSnapshot(ctx, snapshot)
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	existing, _ := kube.Find[Snapshot](ctx, l.store, snapshot.Namespace, snapshot.Name)
	if existing != nil && existing.DeletionTimestamp == nil && BelongTogether(content, existing) {
		return nil
	}
	return err
}

// NeedsNoHold is true of another cluster's snapshot that is no cut: nothing here destroys it.
func (p Pair) NeedsNoHold() bool { return p.Foreign && !p.Storage.Cut }

func (p Pair) content() (*Content, error) {
	role, storage := RoleRestored, p.Storage
	if p.Claim != "" {
		role = RoleWorking
	}
	if p.NeedsNoHold() {
		storage.Policy = Retain
	}
	name := "holdfast-" + kube.Digest(p.Attempt, p.Snapshot.Namespace, p.Snapshot.Name)
	content := newContent(name, role, storage, corev1.ObjectReference{Namespace: p.Snapshot.Namespace, Name: p.Snapshot.Name})
	if p.Foreign {
		annotate(content, keys.Foreign, storage.Cluster)
	}
	if p.Claim != "" {
		annotate(content, keys.Claim, p.Claim)
	}
	if p.Volume != nil {
		volume, err := json.Marshal(p.Volume)
		if err != nil {
			return nil, err
		}
		annotate(content, keys.Volume, string(volume))
	}
	return content, nil
}

// confirmStorage makes sure that nobody who has not seen the new content can destroy its storage.
func (l *Ledger) confirmStorage(ctx context.Context, pair Pair, content *Content) error {
	if pair.NeedsNoHold() {
		return l.announceGroup(ctx, pair.Storage)
	}
	// Whoever releases a hold that is still there will list the contents afterwards.
	held, err := l.stillHolds(ctx, pair.Holder, pair.HoldID, HandleOf(content))
	if held || err != nil {
		return err
	}
	// An earlier try may have made it, and the siblings must be those that it has had since.
	if _, err := l.store.content(ctx, content.Name); err != nil {
		return err
	}
	byHandle, err := l.siblingsOf(ctx, content)
	if err != nil {
		return err
	}
	siblings := byHandle[HandleOf(content)]
	alive, err := l.retainSiblings(ctx, siblings, content.Name)
	switch {
	case err != nil:
		return err
	case alive == 0:
		return ErrGoing
	}
	return l.confirmGroup(ctx, content, GroupOf(content) != "" || slices.ContainsFunc(siblings, func(sibling *Content) bool { return GroupOf(sibling) != "" }))
}

// withdraw gives up on a content that has not bound. It may be the last to lead
// to the storage, so it is only made to dangle, and Settle decides what follows.
func (l *Ledger) withdraw(ctx context.Context, name string) error {
	content, err := l.store.content(ctx, name)
	if content == nil || content.Spec.VolumeSnapshotRef.UID != "" {
		return err
	}
	err = l.patchWithRetry(ctx, content, notTerminating, func(content *Content) {
		annotate(content, keys.Withdrawn, "true")
	})
	return ignoreGoing(err)
}
