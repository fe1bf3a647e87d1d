package holds

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// listedCut is a cut as it was last read.
type listedCut struct {
	cutObjects
	// id is its backup's hold id. name and uid are its VolumeSnapshot's, which may have gone.
	id   string
	name types.NamespacedName
	uid  types.UID
	// stale says that a decision was made on these objects, so the next needs them read again.
	stale bool
	// ofGroup says that it is a VolumeGroupSnapshot.
	ofGroup bool
}

// NewContentName is how the snapshot controller names the content of a new VolumeSnapshot, before any status says so.
func NewContentName(snapshot types.UID) string { return "snapcontent-" + string(snapshot) }

func (c listedCut) contentName() string {
	if c.ofGroup {
		return "groupsnapcontent-" + string(c.uid)
	}
	return NewContentName(c.uid)
}

func (c listedCut) stays(backup backupState) bool {
	action, _ := decideCut(c.cutObjects, backup, time.Now())
	return action == leaveCut
}

// glanceAtCuts is listCuts from the contents that no backup holds, and the VolumeSnapshots that have a cut's label.
// It lacks the content of a held cut, so it may show work where there is none.
func (l *Ledger) glanceAtCuts(ctx context.Context) ([]listedCut, holdsByID, error) {
	if l.members != nil {
		return l.listCuts(ctx)
	}
	loose, known, err := l.looseCuts(ctx)
	if err != nil {
		return nil, nil, err
	}
	cuts, err := l.cutsAmong(ctx, loose, client.HasLabels{keys.CutFor})
	return cuts, known, err
}

func (l *Ledger) looseCuts(ctx context.Context) (contents []*Content, known holdsByID, err error) {
	keep := func(content *outline) {
		if content.looseCut != nil {
			contents = append(contents, content.looseCut)
		}
	}
	if l.store.watch != nil {
		err = l.look(ctx, func(x *index) {
			known = x.holds()
			for _, content := range x.byName {
				keep(content)
			}
		})
		return contents, known, err
	}
	untracked, err := labels.Parse("!" + keys.Tracked)
	if err == nil {
		_, err = eachContent(ctx, l.store, func(content *Content) { keep(outlineOf(content)) }, client.MatchingLabelsSelector{Selector: untracked})
	}
	return contents, nil, err
}

// listCuts finds cuts by their VolumeSnapshots, and by their contents where those have gone. It also returns the cluster's holds.
func (l *Ledger) listCuts(ctx context.Context) ([]listedCut, holdsByID, error) {
	// Contents are read first. A snapshot that is missing afterwards has gone for good, rather than not come yet.
	contents, err := l.store.contents(ctx)
	if err != nil {
		return nil, nil, err
	}
	cuts, err := l.cutsAmong(ctx, contents)
	return cuts, holdsOnAll(contents), err
}

// cutsAmong lists VolumeSnapshots, and joins them with some contents.
func (l *Ledger) cutsAmong(ctx context.Context, contents []*Content, options ...client.ListOption) ([]listedCut, error) {
	var cuts []listedCut
	hasSnapshot := map[types.UID]bool{}
	err := l.store.eachSnapshot(ctx, func(snapshot *Snapshot) {
		if id := CutFor(snapshot); id != "" {
			cuts = append(cuts, listedCut{cutObjects: cutObjects{snapshot: snapshot}, id: id, name: client.ObjectKeyFromObject(snapshot), uid: snapshot.UID})
		}
		hasSnapshot[snapshot.UID] = true
	}, options...)
	if kube.NotServed(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing VolumeSnapshots: %w", err)
	}
	byName := map[string]*Content{}
	for _, content := range contents {
		byName[content.Name] = content
		uid := content.Spec.VolumeSnapshotRef.UID
		if id := contentWasCutFor(content); id != "" && GroupOf(content) == "" && !hasSnapshot[uid] {
			cuts = append(cuts, listedCut{id: id, name: snapshotNamedBy(content), uid: uid})
		}
	}
	groups := groupByHandle(contents)
	for i := range cuts {
		cut := &cuts[i]
		cut.ofGroup = l.members != nil
		cut.content = byName[cut.contentName()]
		cut.sharesHandle = cut.content != nil && len(groups[HandleOf(cut.content)]) > 1
	}
	return cuts, nil
}

func (l *Ledger) reread(ctx context.Context, cut *listedCut) error {
	content, err := l.store.content(ctx, cut.contentName())
	if err != nil {
		return err
	}
	snapshot, err := l.store.snapshot(ctx, cut.name, cut.uid)
	if err != nil {
		return err
	}
	cut.cutObjects = cutObjects{snapshot: snapshot, content: content}
	if content == nil || !statusHasHandle(content) || len(On(content)) > 0 {
		return nil
	}
	namesakes, err := l.findInList(ctx, func(other *outline) bool { return other.handle == HandleOf(content) })
	cut.sharesHandle = slices.ContainsFunc(namesakes.contents, func(other *Content) bool { return other.Name != content.Name })
	return err
}
