package holds

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
)

// ErrGoing means that a snapshot was being deleted before it could be held or bound.
var ErrGoing = errors.New("the snapshot is being deleted")

// maxConflicts bounds the retries of one write that keeps losing to other writers.
const maxConflicts = 20

// conflictRetries has no pause: each try reads the object again.
var conflictRetries = wait.Backoff{Steps: maxConflicts + 1}

// Ledger writes holds and pairs to the cluster, and carries out what Decide says.
type Ledger struct {
	store   store
	workers int
	// groups is set on the Ledger of single snapshots, and members on that of groups. Each is the other.
	groups, members *Ledger
}

// viewGroups is a variable for the model test, whose cluster is not spoken to in JSON.
var viewGroups = func(c client.Client) client.Client { return groups.NewView(c) }

// NewLedger returns a Ledger with at most workers calls in flight. c must not read from a cache.
func NewLedger(c client.Client, workers int) *Ledger {
	ledger := &Ledger{store: store{Client: c}, workers: workers}
	ledger.groups = &Ledger{store: store{Client: viewGroups(c)}, workers: workers, members: ledger}
	return ledger
}

// NewWatchingLedger is NewLedger for a process that asks often. It lists the contents when it first needs to, and
// watches them until that call's context ends, so that it then reads only those of the handles that it works on.
func NewWatchingLedger(c client.WithWatch, workers int) *Ledger {
	ledger := NewLedger(c, workers)
	ledger.store.watch = &contentWatch{client: c}
	return ledger
}

// Expect tells a watching Ledger of a content that its caller has heard of, so that it does not answer from before that.
func (l *Ledger) Expect(content *Content) { l.store.watch.expect(content) }

// Each calls work for 0 to n-1, as many at once as the Ledger allows, and returns each call's error.
func (l *Ledger) Each(n int, work func(i int) error) []error { return kube.Each(l.workers, n, work) }

// patch edits a content as it was read, and leaves the new state in it.
func (l *Ledger) patch(ctx context.Context, content *Content, edit func(*Content)) error {
	edited := content.DeepCopy()
	edit(edited)
	if err := l.store.patchContent(ctx, content, edited); err != nil {
		return err
	}
	*content = *edited
	return nil
}

// patchWithRetry is patch for an edit that is right whatever else has changed. check sees each state
// before it is edited. A content that has gone, or was replaced under its name, gives ErrGoing.
func (l *Ledger) patchWithRetry(ctx context.Context, content *Content, check func(*Content) error, edit func(*Content)) error {
	return l.retryOnCurrent(ctx, content, func() error {
		if err := check(content); err != nil {
			return err
		}
		return l.patch(ctx, content, edit)
	})
}

// retryOnCurrent calls write until it does not conflict, and reads the content again between the calls.
func (l *Ledger) retryOnCurrent(ctx context.Context, content *Content, write func() error) error {
	return retry.OnError(conflictRetries, changedOrGone, func() error {
		writeErr := write()
		if !changedOrGone(writeErr) {
			return writeErr
		}
		current, err := l.store.content(ctx, content.Name)
		if err != nil {
			return err
		}
		if current == nil || current.UID != content.UID {
			return ErrGoing
		}
		*content = *current
		return writeErr
	})
}

func changedOrGone(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

func notTerminating(content *Content) error {
	if content.DeletionTimestamp != nil {
		return ErrGoing
	}
	return nil
}

func ignoreGoing(err error) error {
	if errors.Is(err, ErrGoing) {
		return nil
	}
	return err
}

// groupByHandle leaves out the contents that storage has not cut yet.
func groupByHandle(contents []*Content) map[Handle][]*Content {
	byHandle := map[Handle][]*Content{}
	for _, content := range contents {
		if handle := HandleOf(content); handle.ID != "" {
			byHandle[handle] = append(byHandle[handle], content)
		}
	}
	return byHandle
}
