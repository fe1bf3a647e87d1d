package holds

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
)

// ReleaseEarlierCuts takes a backup's hold off the cuts that it made of a claim before the one that it is about to record,
// as when its plugin was killed in between. It destroys nothing: Settle does. It returns the handles that it released.
//
// Call it only in the claim's first turn, when no record of this backup can name another cut of that claim.
func (l *Ledger) ReleaseEarlierCuts(ctx context.Context, id string, claim types.NamespacedName, recorded Handle) (map[Handle]bool, error) {
	held, err := l.find(ctx, func(known *outline) bool {
		return (known.snapshot.Namespace == claim.Namespace || known.role == RoleAnchor) && known.handle != recorded && known.heldUnder(id)
	})
	if err != nil {
		return nil, err
	}
	var earlier []*Content
	// A cut whose annotations were erased still counts as held, and only its anchor names the claim.
	for _, contents := range groupByHandle(held.contents) {
		if slices.ContainsFunc(contents, func(content *Content) bool { return isEarlierCut(content, id, claim, recorded) }) {
			earlier = append(earlier, slices.DeleteFunc(contents, func(content *Content) bool { return !wasMadeFor(content, id) })...)
		}
	}
	return l.releaseFrom(ctx, earlier, id, "its backup has recorded a later snapshot of that claim")
}

func isEarlierCut(content *Content, id string, claim types.NamespacedName, recorded Handle) bool {
	snapshotted, isCut := CutOf(content)
	return isCut && snapshotted == claim && wasMadeFor(content, id) && hasHold(content, id) && HandleOf(content) != recorded
}

// wasMadeFor reports whether a content is one of a backup's own cuts or anchors.
func wasMadeFor(content *Content, id string) bool {
	return contentWasCutFor(content) == id || content.Name == AnchorName(id, Describe(content, ""))
}
