package holds

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/kube"
)

// ReleaseBackup takes off every hold that a Backup which is being deleted owns, whether or not it recorded the snapshot.
// It destroys nothing: Settle and AbandonCuts do. It returns the Backup's proven hold id, and the handles that it released.
func (l *Ledger) ReleaseBackup(ctx context.Context, backup *velerov1.Backup, veleroNamespace string) (id string, released map[Handle]bool, err error) {
	contents, err := l.store.contents(ctx)
	if err != nil {
		return "", nil, fmt.Errorf("listing VolumeSnapshotContents: %w", err)
	}
	id = provenHoldID(backup, holdsOnAll(contents), veleroNamespace)
	holders := slices.DeleteFunc(contents, func(content *Content) bool {
		hold, held := holdOn(content, id)
		return !held || !BackupOwnsHold(backup, hold, veleroNamespace)
	})
	if err := l.holdForBorrowers(ctx, backup, holders); err != nil {
		return id, nil, fmt.Errorf("keeping the snapshots that later backups need: %w", err)
	}
	released, err = l.releaseFrom(ctx, holders, id, "backup "+kube.Name(backup)+" is being deleted")
	groupsErr := l.ifGroupsAreVisible(func(groups *Ledger) error {
		_, ofGroups, err := groups.ReleaseBackup(ctx, backup, veleroNamespace)
		maps.Copy(released, ofGroups)
		return err
	})
	return id, released, errors.Join(err, groupsErr)
}

// Release takes a hold off every content, recorded or not, except where spare exempts the handle.
// It destroys nothing: Settle does. It returns the handles that it released.
//
// The caller answers for the id. For one that comes from a Backup object, use ReleaseBackup, which checks it.
func (l *Ledger) Release(ctx context.Context, id string, spare func(Handle) bool) (map[Handle]bool, error) {
	contents, err := l.store.contents(ctx)
	if err != nil {
		return nil, fmt.Errorf("listing VolumeSnapshotContents: %w", err)
	}
	holders := slices.DeleteFunc(contents, func(content *Content) bool {
		_, held := holdOn(content, id)
		return !held || spare != nil && spare(HandleOf(content))
	})
	released, err := l.releaseFrom(ctx, holders, id, "its release was asked for")
	groupsErr := l.ifGroupsAreVisible(func(groups *Ledger) error {
		ofGroups, err := groups.Release(ctx, id, spare)
		maps.Copy(released, ofGroups)
		return err
	})
	return released, errors.Join(err, groupsErr)
}

func (l *Ledger) releaseFrom(ctx context.Context, holders []*Content, id, reason string) (map[Handle]bool, error) {
	released := map[Handle]bool{}
	for _, content := range holders {
		released[HandleOf(content)] = true
	}
	errs := kube.Each(l.workers, len(holders), func(i int) error { return l.removeHold(ctx, holders[i], id, reason) })
	return released, errors.Join(errs...)
}

// removeHold may retry: the decision was about the hold and its backup, and no other change to the content bears on it.
func (l *Ledger) removeHold(ctx context.Context, content *Content, id, reason string) error {
	return ignoreGoing(l.retryOnCurrent(ctx, content, func() error {
		return destroy.Hold(ctx, l.store, content, id, repairErasedMarks, reason)
	}))
}
