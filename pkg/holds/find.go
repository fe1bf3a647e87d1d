package holds

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

// Reading a content and its VolumeSnapshot by name costs about as much as listing this many. A few are always read by name.
const listedPerRead, alwaysByName = 8, 20

// look calls read with an index of the contents: the watch's, or else that of a new list.
func (l *Ledger) look(ctx context.Context, read func(*index)) error {
	if l.store.watch != nil {
		return l.store.watch.look(ctx, read)
	}
	listed, err := listIndex(ctx, l.store)
	if err != nil {
		return err
	}
	read(listed)
	return nil
}

// found is some contents as they are now, in the order of their names.
type found struct {
	contents []*Content
	// byName says that the index chose them, so that one which was made a moment ago may be missing.
	byName bool
}

// finder reads the contents that match.
type finder func(ctx context.Context, match func(*outline) bool) (found, error)

// find reads the contents that match. With a watch it reads only those, unless a list costs less.
func (l *Ledger) find(ctx context.Context, match func(*outline) bool) (found, error) {
	if l.store.watch == nil {
		return l.findInList(ctx, match)
	}
	var names []string
	var all int
	err := l.look(ctx, func(x *index) {
		all = len(x.byName)
		for name, known := range x.byName {
			if match(known) {
				names = append(names, name)
			}
		}
	})
	if err != nil {
		return found{}, err
	}
	if len(names) > max(alwaysByName, all/listedPerRead) {
		return l.findInList(ctx, match)
	}
	contents, err := l.readByName(ctx, names)
	return found{slices.DeleteFunc(contents, func(content *Content) bool { return !match(outlineOf(content)) }), true}, err
}

func (l *Ledger) findInList(ctx context.Context, match func(*outline) bool) (found, error) {
	var contents []*Content
	_, err := eachContent(ctx, l.store, func(content *Content) {
		if match(outlineOf(content)) {
			contents = append(contents, content)
		}
	})
	return found{contents: contents}, err
}

// readByName leaves out those that have gone.
func (l *Ledger) readByName(ctx context.Context, names []string) ([]*Content, error) {
	slices.Sort(names)
	contents := make([]*Content, len(names))
	errs := kube.Each(l.workers, len(names), func(i int) (err error) {
		contents[i], err = l.store.content(ctx, names[i])
		return err
	})
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("reading VolumeSnapshotContents: %w", err)
	}
	return slices.DeleteFunc(contents, func(content *Content) bool { return content == nil }), nil
}

// siblingsOf reads the other contents of some contents' handles. Each of those must just have been written or read,
// so that the index is at least as new as they are.
func (l *Ledger) siblingsOf(ctx context.Context, own ...*Content) (map[Handle][]*Content, error) {
	namesOf := map[Handle][]string{}
	for _, content := range own {
		namesOf[HandleOf(content)] = append(namesOf[HandleOf(content)], content.Name)
	}
	siblings, err := l.find(ctx, func(known *outline) bool {
		// Where two of own have one handle, each is the other's sibling.
		return slices.ContainsFunc(namesOf[known.handle], func(name string) bool { return name != known.name })
	})
	return groupByHandle(siblings.contents), err
}

var errOutdated = apierrors.NewConflict(schema.GroupResource{}, "", errors.New("the snapshot's contents have changed since they were read"))

// confirm makes sure that handles whose contents were read by name have no others, and returns an error for each.
// The index may be behind by any time, and only a write shows how far. So confirm raises the revision of one
// content, waits until the index has that write, and compares. No step is taken on a handle without this, or a list.
func (l *Ledger) confirm(ctx context.Context, due []Standing) []error {
	errs := make([]error, len(due))
	for i, standing := range due {
		marked := standing.Entries[slices.IndexFunc(standing.Entries, func(entry Entry) bool { return entry.Tracked })].Content
		if err := l.patch(ctx, marked, raiseRevision); err != nil {
			errs[i] = fmt.Errorf("%s %s: %w", KindOf(marked), marked.Name, err)
			continue
		}
		err := l.look(ctx, func(x *index) {
			for j := i; j < len(due); j++ {
				if !x.shows(due[j], sameVersion) {
					errs[j] = errOutdated
				}
			}
		})
		for j := i; j < len(due) && err != nil; j++ {
			errs[j] = err
		}
		break
	}
	return errs
}
