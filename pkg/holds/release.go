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
	id, isOwn, err := l.holdsOf(ctx, backup, veleroNamespace)
	if err != nil {
		return "", nil, err
	}
	released = map[Handle]bool{}
	// The first writes bring the index up to date, which may then show an anchor that a restore has just made.
	var releaseErr error
	for range 2 {
		holders, err := l.find(ctx, isOwn)
		if err != nil {
			return id, nil, err
		}
		if err := l.holdForBorrowers(ctx, backup, holders.contents); err != nil {
			return id, nil, fmt.Errorf("keeping the snapshots that later backups need: %w", err)
		}
		handles, err := l.releaseFrom(ctx, holders.contents, id, "backup "+kube.Name(backup)+" is being deleted")
		maps.Copy(released, handles)
		releaseErr = err
		if err != nil || len(handles) == 0 || !holders.byName {
			break
		}
	}
	groupsErr := l.ifGroupsAreVisible(func(groups *Ledger) error {
		_, ofGroups, err := groups.ReleaseBackup(ctx, backup, veleroNamespace)
		maps.Copy(released, ofGroups)
		return err
	})
	return id, released, errors.Join(releaseErr, groupsErr)
}

// holdsOf returns a Backup's proven hold id, and a test for the contents that have a hold which it owns.
func (l *Ledger) holdsOf(ctx context.Context, backup *velerov1.Backup, veleroNamespace string) (id string, isOwn func(*outline) bool, _ error) {
	err := l.look(ctx, func(x *index) { id = provenHoldID(backup, x.holds(), veleroNamespace) })
	return id, func(content *outline) bool {
		return slices.ContainsFunc(content.holds, func(hold Hold) bool { return hold.ID == id && BackupOwnsHold(backup, hold, veleroNamespace) })
	}, err
}

// HeldCuts returns the handles of the snapshots and groups that a Backup holds, other than users' own.
func (l *Ledger) HeldCuts(ctx context.Context, backup *velerov1.Backup, veleroNamespace string) (map[Handle]bool, error) {
	_, isOwn, err := l.holdsOf(ctx, backup, veleroNamespace)
	if err != nil {
		return nil, err
	}
	cuts, err := l.handlesWith(ctx, func(content *outline) bool { return isOwn(content) && content.role != RoleUser })
	return cuts, errors.Join(err, l.ifGroupsAreVisible(func(groups *Ledger) error {
		ofGroups, err := groups.HeldCuts(ctx, backup, veleroNamespace)
		maps.Copy(cuts, ofGroups)
		return err
	}))
}

// Release takes a hold off every content, recorded or not, except where spare exempts the handle.
// It destroys nothing: Settle does. It returns the handles that it released.
//
// The caller answers for the id. For one that comes from a Backup object, use ReleaseBackup, which checks it.
func (l *Ledger) Release(ctx context.Context, id string, spare func(Handle) bool) (map[Handle]bool, error) {
	holders, err := l.findInList(ctx, func(content *outline) bool { return content.heldUnder(id) && (spare == nil || !spare(content.handle)) })
	if err != nil {
		return nil, err
	}
	released, err := l.releaseFrom(ctx, holders.contents, id, "its release was asked for")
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
