package holds

import (
	"context"
	"slices"

	"github.com/holdfast-dev/holdfast/internal/destroy"
)

// DropSpare deletes the dangling pre-provisioned contents with policy Retain that name a namespace, and
// leaves their storage. It is for a namespace whose contents were all made as copies. Settle comes first.
func (l *Ledger) DropSpare(ctx context.Context, namespace string) (remaining int, err error) {
	standings, err := l.SurveyWithGroups(ctx, nil)
	if err != nil {
		return 0, err
	}
	for _, standing := range standings {
		copies := slices.DeleteFunc(slices.Clone(standing.Entries), func(entry Entry) bool { return !isUnheldCopyIn(namespace, entry) })
		remaining += len(copies)
		for _, entry := range copies {
			if !mayDropCopy(entry, standing.Verdict.Outcome) {
				continue
			}
			ledger := l.ledgerOf(standing.Handle)
			err := ledger.patch(ctx, entry.Content, markBeingDeleted)
			if err == nil {
				err = destroy.Content(ctx, ledger.store, entry.Content, "it is a spare copy, with policy Retain")
			}
			if err != nil && !changedOrGone(err) {
				return 0, err
			}
		}
	}
	return remaining, nil
}

func isUnheldCopyIn(namespace string, entry Entry) bool {
	spec := entry.Content.Spec
	return spec.VolumeSnapshotRef.Namespace == namespace && spec.Source.SnapshotHandle != nil && !entry.Held
}

// mayDropCopy reports whether deleting a copy neither reaches storage nor loses the way to it.
func mayDropCopy(entry Entry, outcome Outcome) bool {
	// A tracked content may be the last to lead to storage that is to be destroyed.
	othersLead := !entry.Tracked || outcome == InUse || outcome == Held
	return othersLead && entry.Snapshot == nil && entry.Policy == Retain && !entry.Terminating
}
