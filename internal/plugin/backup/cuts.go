package backup

import (
	"context"
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/config"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/volumes"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/traits"
)

// cut takes a snapshot of a claim and holds it.
func (s *Session) cut(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume, cluster string) (outcome, error) {
	class, err := s.classFor(ctx, claim, volume)
	if err != nil {
		return outcome{}, err
	}
	volume, err = s.finishedVolume(ctx, claim, volume)
	if err != nil {
		return outcome{}, err
	}
	described, err := volumes.Describe(ctx, s.Client, volume)
	if err != nil {
		return outcome{}, err
	}
	wanted := wantedCut{claim: claim, volume: volume, class: class, traits: s.prepareVolume(ctx, claim, volume, class), cluster: cluster}
	taken, isMember := s.memberOfGroup(ctx, wanted)
	if !isMember {
		taken, err = s.cutAlone(ctx, wanted)
	}
	if err != nil {
		return outcome{}, err
	}
	result := outcome{record: records.Claim{Cover: records.CoverHoldfast, Storage: &taken.storage, Volume: described}, operation: taken.operation}
	if !snapshots.HasWorkingSource(claim) {
		result.record.Source = claim.Spec.DataSourceRef
	}
	return result, nil
}

// wantedCut is a claim to take a snapshot of.
type wantedCut struct {
	claim          *corev1.PersistentVolumeClaim
	volume         *corev1.PersistentVolume
	class, cluster string
	traits         traits.Traits
}

// completeRecord adds to a cut's record what its content may not say. A group member's has no class.
func (s *Session) completeRecord(ctx context.Context, wanted wantedCut, storage records.Storage) records.Storage {
	storage.Class = wanted.class
	if storage.Bytes == 0 {
		storage.Bytes = wanted.claim.Status.Capacity.Storage().Value()
	}
	s.noteTraits(ctx, &storage, wanted.traits, wanted.claim, wanted.volume)
	return storage
}

// takenSnapshot is a claim's snapshot, and the operation that waits for it to turn ready, if any.
type takenSnapshot struct {
	storage   records.Storage
	operation string
}

func (s *Session) cutAlone(ctx context.Context, wanted wantedCut) (takenSnapshot, error) {
	claim, volume, class := wanted.claim, wanted.volume, wanted.class
	slots := s.slotsIn(ctx, claim.Namespace)
	betweenHooks := s.betweenHooks(ctx, claim)
	cutter := s.cutterFor(claim.Namespace, kube.Name(claim), slots, betweenHooks)
	cutter.UntilReady = wanted.traits.TakenWhenReady && betweenHooks
	cutter.Urgent = betweenHooks
	done, err := s.admitCut(slots, betweenHooks)
	if err != nil {
		return takenSnapshot{}, err
	}
	defer done()
	cut, err := cutter.Cut(ctx, claim, volume, class)
	if errors.Is(err, snapshots.ErrKeptRefusing) {
		err = fmt.Errorf("%w, while its pod waited between backup hooks. Check the driver, or raise %s in Holdfast's ConfigMap", err, config.HookErrorTimeoutKey)
	}
	if err != nil {
		return takenSnapshot{}, s.withLimit(ctx, err, volume, class, wanted.traits.PerVolume)
	}
	s.warnIfUntidy(claim, cut.Untidy)
	taken := takenSnapshot{storage: s.completeRecord(ctx, wanted, describeCut(cut.Content, wanted.cluster))}
	finish := func() { s.warnIfUntidy(claim, s.finishCut(ctx, cut.Snapshot, cut.Content)) }
	operation := upload{claim.Namespace, claim.Name, cut.Snapshot.Name, cut.Content.Name, holds.AnchorName(cutter.Hold.ID, taken.storage), ""}.String()
	switch {
	case s.finalizing():
		finish()
	case !snapshots.Ready(cut.Snapshot) && !snapshots.ContentReady(cut.Content):
		taken.operation = operation
		// The VolumeSnapshot keeps the claim from being deleted meanwhile, unless the next cut needs its place.
		if slots.rationed {
			finish()
		}
	case betweenHooks && !slots.rationed:
		taken.operation = operation
		s.finishing.later(claim.Namespace, cut.Snapshot.Name, finish)
	default:
		finish()
	}
	return taken, nil
}

// finishCut notes the volume, so that an anchor would say all that the content says.
func (s *Session) finishCut(ctx context.Context, snapshot *holds.Snapshot, content *holds.Content) error {
	storage := describeCut(content, "")
	storage.SourceVolume = holds.SourceVolumeOf(content)
	return s.cutter.Finish(ctx, snapshot, storage)
}

func (s *Session) classFor(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (string, error) {
	classes, err := s.classes()
	if err != nil {
		return "", err
	}
	wishes, err := s.classWishes(ctx, claim, volume.Spec.CSI.Driver, classes)
	if err != nil {
		return "", err
	}
	class, ignored, err := classes.Choose(volume.Spec.CSI.Driver, claim.Annotations, wishes)
	for _, wish := range ignored {
		s.logIn(claim.Namespace).Warnf("%s: %s. Correct the annotation", kube.Name(claim), wish)
	}
	return class, err
}

func (s *Session) cutterFor(namespace, subject string, slots cutSlots, betweenHooks bool) snapshots.Cutter {
	cutter := s.cutter
	cutter.AwaitQuota = slots.rationed
	cutter.Waiting = waitLog{log: s.logIn(namespace), subject: subject}
	if betweenHooks {
		cutter.ErrorTimeout = s.Config.HookErrorTimeout
	}
	return cutter
}

// waitLog writes the errors that a snapshot is waiting out to the backup's log.
type waitLog struct {
	log     logrus.FieldLogger
	subject string
}

func (w waitLog) WaitingOut(message string) {
	w.log.Infof("%s: waiting for its snapshot, despite an error: %s", w.subject, message)
}

func (s *Session) warnIfUntidy(claim *corev1.PersistentVolumeClaim, err error) {
	if err != nil {
		s.logIn(claim.Namespace).Warnf("%s is in this backup, but its temporary VolumeSnapshot was not removed: %v", kube.Name(claim), err)
	}
}

// finishedVolume returns a claim's volume with the reclaim policy that it is due. Without the controller,
// a restored claim that bound late is still waiting for that, and the record would keep the wrong one.
func (s *Session) finishedVolume(ctx context.Context, claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (*corev1.PersistentVolume, error) {
	if !snapshots.HasWorkingSource(claim) {
		return volume, nil
	}
	working, err := s.workingContent(ctx, claim)
	if working == nil {
		return volume, err
	}
	if err := holds.FinishVolume(ctx, s.Client, working, claim); err != nil {
		return nil, err
	}
	finished := &corev1.PersistentVolume{}
	return finished, s.Client.Get(ctx, client.ObjectKeyFromObject(volume), finished)
}

func describeCut(content *holds.Content, cluster string) records.Storage {
	storage := holds.Describe(content, cluster)
	storage.Cut = true
	return storage
}
