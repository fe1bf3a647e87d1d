package holds

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// ReleaseEarlierCuts takes a backup's hold off the cuts that it made of a claim before the one that it is about to record,
// as when its plugin was killed in between. It destroys nothing: Settle does. It returns the handles that it released.
//
// Call it only in the claim's first turn, when no record of this backup can name another cut of that claim.
func (l *Ledger) ReleaseEarlierCuts(ctx context.Context, id string, claim types.NamespacedName, recorded Handle) (map[Handle]bool, error) {
	cuts, err := l.find(ctx, func(known *outline) bool {
		return known.snapshot.Namespace == claim.Namespace && known.handle != recorded && known.heldUnder(id)
	})
	if err != nil {
		return nil, err
	}
	earlier := slices.DeleteFunc(cuts.contents, func(content *Content) bool { return !isEarlierCut(content, id, claim, recorded) })
	return l.releaseFrom(ctx, earlier, id, "its backup has recorded a later snapshot of that claim")
}

func isEarlierCut(content *Content, id string, claim types.NamespacedName, recorded Handle) bool {
	ofClaim := content.Spec.VolumeSnapshotRef.Namespace == claim.Namespace && content.Annotations[keys.Claim] == claim.Name
	return ofClaim && RoleOf(content) == RoleCut && contentWasCutFor(content) == id && hasHold(content, id) && HandleOf(content) != recorded
}
