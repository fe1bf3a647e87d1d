package backup

import (
	"context"
	"fmt"
	"time"

	"github.com/holdfast-dev/holdfast/internal/config"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// cutSlots bounds the cuts that one namespace has under way.
type cutSlots struct {
	taken chan struct{}
	// rationed says that a quota has room for some VolumeSnapshots, but counts them.
	rationed bool
	// room is what the quotas had free before the first cut, if limited.
	room    int
	limited bool
}

func (s *Session) slotsIn(ctx context.Context, namespace string) cutSlots {
	slots, err := s.slots.Get(namespace, func() (cutSlots, error) {
		room, limited, err := snapshots.QuotaRoom(ctx, s.Client, namespace)
		if !limited {
			room = s.Config.Concurrency
		}
		return cutSlots{make(chan struct{}, min(max(room, 1), s.Config.Concurrency)), limited && room > 0, room, limited}, err
	})
	// If the quotas cannot be read, one may be counting, so a cut that it refuses is tried again.
	slots.rationed = slots.rationed || err != nil
	return slots
}

// admitCut waits until the namespace and the driver have room for one more cut. A frozen pod does not queue behind
// cuts that may be waiting out an error: it goes ahead, or under a quota waits no longer than it would for storage.
func (s *Session) admitCut(slots cutSlots, betweenHooks bool) (done func(), _ error) {
	switch {
	case betweenHooks && !slots.rationed:
		return func() {}, nil
	case betweenHooks:
		select {
		case slots.taken <- struct{}{}:
			return func() { <-slots.taken }, nil
		case <-time.After(s.Config.HookErrorTimeout):
			return nil, fmt.Errorf("other snapshots of this backup filled the namespace's VolumeSnapshot quota for %s, while its pod waited between backup hooks. Raise the quota, or %s in Holdfast's ConfigMap",
				s.Config.HookErrorTimeout, config.HookErrorTimeoutKey)
		}
	}
	slots.taken <- struct{}{}
	s.cutting <- struct{}{}
	return func() {
		<-s.cutting
		<-slots.taken
	}, nil
}
