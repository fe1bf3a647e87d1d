package holds

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// Hold puts a hold on each content, and protects every other content of its handle. It returns an error for each.
// A member's group is held too.
func (l *Ledger) Hold(ctx context.Context, hold Hold, contents []*Content) []error {
	_, errs := l.HoldAndDescribe(ctx, hold, contents, "")
	return errs
}

// HoldAndDescribe is Hold, and also returns the record of each content in the given cluster.
func (l *Ledger) HoldAndDescribe(ctx context.Context, hold Hold, contents []*Content, cluster string) ([]records.Storage, []error) {
	if len(contents) == 0 {
		return nil, nil
	}
	// The groups come first, as only their policy protects their members.
	index, groupErrs := l.holdGroupsOf(ctx, hold, contents)
	errs := l.holdOwn(ctx, hold, contents, index, groupErrs)
	described := make([]records.Storage, len(contents))
	for i, content := range contents {
		described[i] = index.Describe(content, cluster)
	}
	return described, errs
}

// holdOwn is Hold without the groups, of which it only takes note. It passes over each content that has an error in refused.
func (l *Ledger) holdOwn(ctx context.Context, hold Hold, contents []*Content, groups GroupContents, refused []error) []error {
	errs := kube.Each(l.workers, len(contents), func(i int) error {
		if refused[i] != nil {
			return refused[i]
		}
		return l.patchWithRetry(ctx, contents[i], notTerminating, func(content *Content) {
			putHold(content, hold)
			if holder := groups.holder(content); holder != nil {
				noteMembership(content, HandleOf(holder).ID)
			}
		})
	})
	siblings, listErr := l.siblingsOf(ctx, contents...)
	return kube.Each(l.workers, len(contents), func(i int) error {
		if err := errors.Join(errs[i], listErr); err != nil {
			return err
		}
		_, err := l.retainSiblings(ctx, siblings[HandleOf(contents[i])], contents[i].Name)
		return err
	})
}

// HoldCut holds the snapshot that a backup has just cut of a claim, and notes that it goes with the backup.
func (l *Ledger) HoldCut(ctx context.Context, hold Hold, content *Content, claim string) error {
	return l.patchWithRetry(ctx, content, notTerminating, func(content *Content) {
		putHold(content, hold)
		markAsCut(content)
		if claim != "" {
			annotate(content, keys.Claim, claim)
		}
		if GroupOf(content) != "" {
			metav1.SetMetaDataLabel(&content.ObjectMeta, keys.CutFor, hold.ID)
		}
	})
}

func putHold(content *Content, hold Hold) {
	trackAndRetain(content)
	annotate(content, keys.HoldPrefix+hold.ID, hold.Backup)
}

// retainSiblings writes to every content of a handle but own, which must have been written first. Whoever
// decided on an older view then conflicts. It returns how many of them vouch for the storage.
func (l *Ledger) retainSiblings(ctx context.Context, group []*Content, own string) (int, error) {
	alive := 0
	for _, listed := range group {
		if listed.Name == own {
			continue
		}
		sibling := listed.DeepCopy()
		err := l.patchWithRetry(ctx, sibling, notTerminating, trackAndRetain)
		switch {
		case err == nil:
			// One that has never bound may be as new as own, and know no more.
			if sibling.Spec.VolumeSnapshotRef.UID != "" {
				alive++
			}
		case !errors.Is(err, ErrGoing):
			return 0, fmt.Errorf("protecting %s %s, which has the same handle: %w", KindOf(sibling), sibling.Name, err)
		case sibling.Spec.DeletionPolicy != Retain:
			return 0, err
		}
	}
	return alive, nil
}
