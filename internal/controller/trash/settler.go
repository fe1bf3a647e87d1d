package trash

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/controller/drift"
	"github.com/holdfast-dev/holdfast/internal/controller/notices"
	"github.com/holdfast-dev/holdfast/internal/kube"
	trashops "github.com/holdfast-dev/holdfast/internal/trash"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/retention"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// settler carries out the verdict on one volume at a time.
type settler struct {
	options Options
	// cache notices, and live decides.
	cache  client.Reader
	live   client.Client
	clock  clock.PassiveClock
	log    logrus.FieldLogger
	events record.EventRecorder
	edits  editLog

	mutex    sync.Mutex
	memories map[string]*memory
}

// memory is what the controller knows of a volume beyond its object. Only that volume's turn uses it.
type memory struct {
	repairs drift.Repairs
	// lastSaid keeps a condition that lasts from being reported again: at rest, the controller writes nothing.
	lastSaid retention.Notice
	counted  tally
}

// settle returns when the volume needs its next look, or zero if only a change calls for one.
func (s *settler) settle(ctx context.Context, name string) (time.Time, error) {
	seen := s.edits.latest(name)
	facts, err := s.read(ctx, name, seen.overwritten != nil)
	if err != nil {
		return time.Time{}, err
	}
	if facts.Volume == nil {
		s.forget(name)
		return time.Time{}, nil
	}
	if !seen.explains(facts.Volume) {
		// The event that is on its way brings the volume back here.
		return time.Time{}, nil
	}
	if seen.version == facts.Volume.ResourceVersion {
		facts.Overwritten = seen.overwritten
	}
	verdict := trash.Decide(facts)
	known := s.memoryOf(name)
	known.counted.replaceWith(tallyOf(facts.Volume, verdict))
	if err := s.carryOut(ctx, facts.Volume, verdict, known); err != nil {
		return time.Time{}, err
	}
	return verdict.Next, nil
}

// read goes to the API server only for a volume that has marks or needs them. The facts have no volume if it is gone, or not this controller's.
func (s *settler) read(ctx context.Context, name string, lostMarks bool) (trash.Facts, error) {
	complete := func(facts trash.Facts, err error) (trash.Facts, error) {
		if facts.Volume != nil && !s.covers(facts.Volume) {
			facts.Volume = nil
		}
		facts.Default, facts.Now = s.options.Default, s.clock.Now()
		return facts, err
	}
	volume, err := kube.Find[corev1.PersistentVolume](ctx, s.cache, "", name)
	if volume == nil || !s.covers(volume) {
		return trash.Facts{}, err
	}
	if !trash.HasMarks(volume) && !lostMarks {
		cached, err := complete(trashops.Gather(ctx, s.cache, volume))
		if err != nil || trash.Decide(cached).Action == trash.Leave {
			return cached, err
		}
	}
	return complete(trashops.ReadLive(ctx, s.live, name))
}

func (s *settler) covers(volume *corev1.PersistentVolume) bool {
	return s.options.Namespace == "" || s.options.Namespace == trashops.ClaimOf(volume).Namespace
}

func (s *settler) carryOut(ctx context.Context, volume *corev1.PersistentVolume, verdict trash.Verdict, known *memory) error {
	switch {
	case verdict.Action == trash.Leave:
	case verdict.Action == trash.Destroy && s.options.NoDelete:
		verdict.Notice = retention.Notice{Reason: "WouldDelete", Message: "would be destroyed, but for --no-delete: " + verdict.Why}
	case verdict.Action == trash.GiveBack && verdict.Marks.Policy != corev1.PersistentVolumeReclaimRetain && s.options.NoDelete:
		// Such a controller is often run beside the real one, without its --trash.
		verdict.Notice = retention.Notice{Reason: "WouldUnprotect", Message: "would lose its protection, but for --no-delete: " + verdict.Why}
	case verdict.Repair && known.repairs.Exhausted(s.clock.Now()):
		if err := trashops.Pause(ctx, s.live, volume, verdict); err != nil {
			return fmt.Errorf("pausing on PersistentVolume %s: %w", volume.Name, err)
		}
		known.repairs = nil
		verdict.Notice = retention.Notice{Reason: "ReconcilePaused", Warning: true, Message: "is paused: something keeps editing its reclaim policy or " +
			keys.TrashState + ". The trash neither protects nor destroys it. Stop that, then remove " + keys.ReconcilePaused}
	default:
		if err := trashops.Apply(ctx, s.live, volume, verdict); err != nil {
			return err
		}
		if verdict.Repair {
			known.repairs = append(known.repairs, s.clock.Now())
		}
		if verdict.Action == trash.Destroy {
			emptiedCounter.Inc()
		}
	}
	if verdict.Notice != known.lastSaid {
		notices.Record(s.log, s.events, volume, subject(volume), verdict.Notice)
	}
	known.lastSaid = verdict.Notice
	return nil
}

func subject(volume *corev1.PersistentVolume) string {
	claim := trashops.ClaimOf(volume)
	return fmt.Sprintf("PersistentVolume %s, of PVC %s/%s,", volume.Name, claim.Namespace, claim.Name)
}

func (s *settler) memoryOf(name string) *memory {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.memories[name] == nil {
		s.memories[name] = &memory{}
	}
	return s.memories[name]
}

func (s *settler) forget(name string) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if known := s.memories[name]; known != nil {
		known.counted.replaceWith(tally{})
	}
	delete(s.memories, name)
}
