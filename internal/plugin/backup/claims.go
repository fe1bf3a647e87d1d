package backup

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// outcome is a claim's record, and the operation that waits for its snapshot to turn ready, if any.
type outcome struct {
	record    records.Claim
	operation string
	// discarded says that the claim will not be restored, so its volume must not be either.
	discarded bool
}

// Claim gets a claim's data into the backup, and puts the record on its archived copy.
func (s *Session) Claim(ctx context.Context, item *unstructured.Unstructured) (operation string, err error) {
	claim, err := kube.Typed[corev1.PersistentVolumeClaim](item)
	if err != nil {
		return "", err
	}
	defer s.ahead.endTurn(claim)
	s.checkEdits(item)
	result := s.backUpClaim(ctx, claim, false)
	if result.record.Cover == records.CoverVeleroCSI {
		s.heedVelerosSnapshot(ctx, claim)
	}
	if result.record.Cover.ByVelero() {
		s.warnOfDisk(ctx, claim, result.record.Cover)
	}
	s.overruleKubeVirtPlugin(ctx, item, result.record)
	s.dropEarlierCuts(ctx, claim, result.record.Storage)
	result.record.Carrier = s.hasRecordsToCarry(claim.Namespace)
	s.archived.Store(claim.UID, true)
	return result.operation, records.WriteClaim(item, s.identity, result.record)
}

// Volume marks a PersistentVolume whose claim has a record, so that a restore leaves it out.
// Velero archives a volume before its claim's action runs, so the claim's work is done here.
func (s *Session) Volume(ctx context.Context, item *unstructured.Unstructured) error {
	kube.Unannotate(item, keys.RecordedIn)
	volume, err := kube.Typed[corev1.PersistentVolume](item)
	if err != nil {
		return err
	}
	if err := archiveWithoutTrash(item, volume); err != nil {
		return err
	}
	claim := s.claimOf(ctx, volume)
	if claim == nil {
		return nil
	}
	result := s.backUpClaim(ctx, claim, true)
	if result.discarded || result.record.Cover == records.CoverHoldfast && !pinsSource(claim) {
		kube.Annotate(item, keys.RecordedIn, s.identity.ID)
	}
	return nil
}

// claimOf returns the claim that is bound to a volume, or nil if the backup will not have it.
func (s *Session) claimOf(ctx context.Context, volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	ref := volume.Spec.ClaimRef
	// A volume that Velero chose without its claim is in the backup by itself.
	if ref == nil || s.isPlanned(volume.UID) && !s.isPlanned(ref.UID) {
		return nil
	}
	claim, known := s.plannedClaims.Load(ref.Namespace + "/" + ref.Name)
	if !known {
		var err error
		claim, err = kube.Find[corev1.PersistentVolumeClaim](ctx, s.Client, ref.Namespace, ref.Name)
		if err != nil {
			s.logIn(ref.Namespace).Errorf("PersistentVolume %s: reading its claim %s/%s: %v. Back up again", volume.Name, ref.Namespace, ref.Name, err)
		}
	}
	if claim == nil || claim.UID != ref.UID || claim.Status.Phase != corev1.ClaimBound || filters.LabelledOut(claim) || s.comesWithoutClaim(ctx, volume, claim) {
		return nil
	}
	return claim
}

// backUpClaim is called in a claim's own turn, between its pod's hooks.
func (s *Session) backUpClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, volumeArchived bool) outcome {
	if !s.betweenHooks(ctx, claim) {
		s.ahead.startWaiting()
	}
	s.cutWithOtherDisks(ctx, claim)
	s.cutWithSiblings(ctx, claim)
	return s.carryOut(ctx, claim, func() plan { return s.planFor(ctx, claim, volumeArchived) })
}

func (s *Session) planFor(ctx context.Context, claim *corev1.PersistentVolumeClaim, volumeArchived bool) plan {
	return decide(s.gatherFacts(ctx, claim, volumeArchived))
}

// carryOut does the work for a claim once, whoever comes first. The others wait for it.
func (s *Session) carryOut(ctx context.Context, claim *corev1.PersistentVolumeClaim, makePlan func() plan) outcome {
	result, _ := s.outcomes.Get(claim.UID, func() (outcome, error) {
		p := makePlan()
		result, err := s.act(ctx, claim, p)
		if err != nil {
			result = outcome{record: p.afterFailure(err)}
		}
		result.record.DataVolume = p.record.DataVolume
		s.logRecord(claim, result.record)
		if result.record.Cover == records.CoverHoldfast {
			s.warnOfDisk(ctx, claim, result.record.Cover)
		}
		s.finished.Store(claim.UID, result.record)
		return result, nil
	})
	return result
}

func (s *Session) act(ctx context.Context, claim *corev1.PersistentVolumeClaim, p plan) (outcome, error) {
	if p.action == recordOnly {
		return p.outcome, nil
	}
	settings, err := s.settings()
	if err != nil {
		return outcome{}, err
	}
	if p.action == takeSnapshot {
		return s.cut(ctx, claim, p.volume, settings.cluster)
	}
	record, err := s.holdWorkingPair(ctx, claim, settings.cluster)
	return outcome{record: record}, err
}

func (s *Session) logRecord(claim *corev1.PersistentVolumeClaim, record records.Claim) {
	switch {
	case record.Cover == records.CoverFailed:
		s.logGap(records.GapClaim, claim.Namespace, claim.Name).Errorf("%s has no snapshot in this backup: %s", kube.Name(claim), record.Reason)
	case record.Cover == records.CoverUnsupported:
		s.logIn(claim.Namespace).Warnf("%s has no data in this backup: %s", kube.Name(claim), record.Reason)
	case record.Storage != nil:
		s.logIn(claim.Namespace).Infof("%s is in snapshot %s, which this backup holds", kube.Name(claim), record.Storage.Handle)
	}
}
