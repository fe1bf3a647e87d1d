package snapshots

import (
	"context"
	"errors"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// lookEvery is how often the content of a slow cut is looked at.
const lookEvery = 15 * time.Second

var errGaveUp = errors.New("the wait was given up")

// ErrKeptRefusing means that storage refused a snapshot for longer than a Cutter's ErrorTimeout.
var ErrKeptRefusing = errors.New("storage kept refusing it")

// refusals follows the errors that one snapshot shows while it is waited for.
type refusals struct {
	first  time.Time
	latest string
}

// note takes the error that the snapshot shows now, and reports whether it is a new one.
func (r *refusals) note(message string, now time.Time) (isNew bool) {
	if message == "" || message == r.latest {
		return false
	}
	if r.first.IsZero() {
		r.first = now
	}
	r.latest = message
	return true
}

// outlast reports whether the first error is older than a limit. Zero is no limit.
func (r *refusals) outlast(limit time.Duration, now time.Time) bool {
	return limit > 0 && !r.first.IsZero() && now.Sub(r.first) > limit
}

// awaitMoment returns a snapshot once storage has taken it, or with errGaveUp if giveUp says so of its content.
func (c Cutter) awaitMoment(ctx context.Context, created *holds.Snapshot, giveUp func(*holds.Content) bool) (*holds.Snapshot, error) {
	var refused refusals
	var failure error
	looked := time.Now()
	snapshot, err := kube.Follow(ctx, c.Client, created, func(s *holds.Snapshot) bool {
		now := time.Now()
		switch {
		case s == nil || s.UID != created.UID || s.DeletionTimestamp != nil:
			failure = errors.New("its VolumeSnapshot was deleted while it was being taken")
		case Ready(s), taken(s) && !c.UntilReady:
			return true
		case Failed(s, now):
			failure = errors.New(Complaint(s))
		case refused.outlast(c.ErrorTimeout, now):
			failure = fmt.Errorf("%w for %s (%s)", ErrKeptRefusing, c.ErrorTimeout, refused.latest)
		case refused.note(Complaint(s), now) && c.Waiting != nil:
			c.Waiting.WaitingOut(refused.latest)
		case now.Sub(looked) > lookEvery:
			looked = now
			failure = c.lookAtContent(ctx, s, giveUp)
		}
		return failure != nil
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("the driver did not cut it within %s%s. Check the driver, or raise --csi-snapshot-timeout", c.Timeout, ErrorSuffix(snapshot))
	case err != nil:
		return nil, err
	case failure != nil && !errors.Is(failure, errGaveUp):
		return nil, failure
	}
	return snapshot, failure
}

// awaitEither is awaitMoment, except that an Urgent cut also ends, with its Content, as soon as that is ready.
func (c Cutter) awaitEither(ctx context.Context, created *holds.Snapshot, giveUp func(*holds.Content) bool) (Cut, error) {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	ready := make(chan *holds.Content, 1)
	if c.Urgent {
		go func() {
			content, err := kube.Await(ctx, c.Client, "", holds.NewContentName(created.UID), func(content *holds.Content) bool {
				// While its note is on, the sidecar has a write to come, and the hold's could conflict with it.
				return content != nil && holds.BelongTogether(content, created) && holds.SeenByController(content) && ContentReady(content) && !holds.BeingCreated(content)
			})
			if err == nil {
				ready <- content
				stop()
			}
		}()
	}
	snapshot, err := c.awaitMoment(ctx, created, giveUp)
	if errors.Is(err, context.Canceled) && len(ready) > 0 {
		return Cut{Snapshot: created, Content: <-ready}, nil
	}
	return Cut{Snapshot: snapshot}, err
}

// lookAtContent returns why a slow cut is not worth waiting for, or else has the sidecar try it again now.
func (c Cutter) lookAtContent(ctx context.Context, snapshot *holds.Snapshot, giveUp func(*holds.Content) bool) error {
	content, _ := ContentOf(ctx, c.Client, snapshot) // The next look makes up for one that fails.
	if content == nil {
		return nil
	}
	c.nudge(ctx, content)
	if giveUp(content) {
		return errGaveUp
	}
	if content.Status == nil && !holds.BeingCreated(content) {
		if installed, err := DriverInstalled(ctx, c.Client, content.Spec.Driver); err == nil && !installed {
			return fmt.Errorf("driver %s is not installed in this cluster. Install it, and back up again", content.Spec.Driver)
		}
	}
	return nil
}

// nudge wakes the driver's sidecar. It backs off for up to five minutes from a cut that
// failed, and after an outage of the API server it can forget one until its next resync.
func (c Cutter) nudge(ctx context.Context, content *holds.Content) {
	nudged := content.DeepCopy()
	kube.Annotate(nudged, keys.Nudged, time.Now().UTC().Format(time.RFC3339))
	_ = c.Client.Patch(ctx, nudged, client.MergeFrom(content)) // The wait goes on either way.
}

func taken(snapshot *holds.Snapshot) bool {
	return Ready(snapshot) || snapshot.Status != nil && snapshot.Status.CreationTime != nil
}
