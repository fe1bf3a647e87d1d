package restore

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/volumes"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// restoreClaim is a claim's whole way through a restore: gather the facts, decide, act, and record the result.
// What is left to wait for becomes an operation, which Progress checks.
func (s *Session) restoreClaim(ctx context.Context, r *restoring) error {
	archived, err := kube.Typed[corev1.PersistentVolumeClaim](r.archived)
	if err != nil {
		return err
	}
	facts, err := s.gatherClaim(ctx, r, archived)
	var plan claimPlan
	if err == nil {
		plan = planClaim(facts)
		forgetBinding(r.item, plan.action)
		err = s.editClaim(r, facts, plan)
	}
	if err != nil {
		plan = facts.refuse(err.Error())
	}
	err = s.prepareStorage(ctx, r, facts, plan)
	s.recordClaim(r, facts, plan, err)
	return nil
}

// editClaim changes the item, and nothing in the cluster.
func (s *Session) editClaim(r *restoring, facts claimFacts, plan claimPlan) error {
	var err error
	switch plan.action {
	case leaveOut, usePlaceholder:
		return nil
	case startEmpty:
		clearOrigin(r.item)
	case keepLive:
		err = copyOrigin(r.item, facts.live)
	case provision:
		err = provisionFrom(r.item, s.workingName(facts), facts, plan.class)
	case bindOldVolume:
		pinClass(r.item, facts)
	case leaveToVelero:
		kube.Annotate(r.item, keys.RestoredFrom, facts.backup.ID)
	}
	if err != nil {
		return err
	}
	// A rule may depend on a field that has just changed.
	if name := facts.modifiers.Preview(claimsResource, r.item).GetName(); name != facts.planned.Name {
		return errors.New("the resource modifier that renames it depends on its volumeName, class or data source, which a restore from a snapshot replaces. Let the rule go by name or labels alone, and restore again")
	}
	return nil
}

// workingName names the VolumeSnapshot that this restore provisions a claim from.
func (s *Session) workingName(facts claimFacts) string {
	return snapshots.WorkingName(*facts.record.Storage, string(s.restore.UID), facts.planned.Name)
}

// prepareStorage makes what the claim will bind to, and notes in the operation what to wait for.
// After an error the claim is still restored: it waits, and a later restore can make what it lacks.
func (s *Session) prepareStorage(ctx context.Context, r *restoring, facts claimFacts, plan claimPlan) error {
	source, volume := plan.awaitSnapshot, plan.awaitVolume
	if plan.action == provision {
		source = s.workingName(facts)
	}
	var err error
	switch {
	case plan.action == provision || plan.remakeSnapshot:
		err = s.makeWorkingSnapshot(ctx, facts, source)
	case volume != "":
		err = volumes.Reopen(ctx, s.Client, volume, facts.planned)
	}
	if err == nil && source+volume != "" {
		r.op.Claim, r.op.Source, r.op.Volume = facts.planned.Name, source, volume
	}
	return err
}

// recordClaim tells Velero, the user and CDI what became of a claim.
func (s *Session) recordClaim(r *restoring, facts claimFacts, plan claimPlan, storageErr error) {
	r.Skip = plan.action == leaveOut
	r.NeedsCarrier = facts.record != nil && facts.record.Carrier
	markPopulated(r, facts, !plan.withoutData)
	if plan.action == usePlaceholder {
		makePlaceholder(r.item)
	}
	if plan.note != "" {
		s.Log.Info(kube.Name(facts.planned) + " " + plan.note)
	}
	switch {
	case storageErr != nil:
		s.failClaim(r, facts.planned.Name, storageErr.Error())
	case plan.failure != "":
		s.failClaim(r, facts.planned.Name, plan.failure)
	case plan.warning != "":
		s.warn(r, kube.Name(facts.planned)+" "+plan.warning)
	}
}

// failClaim makes the restore end PartiallyFailed by the name of a claim in the item's target namespace.
func (s *Session) failClaim(r *restoring, name, cause string) {
	s.addFailure(r, claimFailure(r.op.Namespace, name, cause))
}

func claimFailure(namespace, name, cause string) string {
	return fmt.Sprintf("%s/%s did not get its data back: %s", namespace, name, cause)
}

// makeWorkingSnapshot makes the VolumeSnapshot that a claim is provisioned from, unless an earlier attempt has.
func (s *Session) makeWorkingSnapshot(ctx context.Context, facts claimFacts, name string) error {
	claim, storage := facts.planned, *facts.record.Storage
	exists, err := snapshots.AlreadyPaired(ctx, s.Client, claim.Namespace, name, handleOf(storage))
	if exists || err != nil {
		return err
	}
	pair := holds.Pair{Storage: storage, Claim: claim.Name, Volume: facts.inheritance()}
	pair.Snapshot.Namespace, pair.Snapshot.Name = claim.Namespace, name
	if err := s.makePair(ctx, facts.backup, facts.archived.Namespace, pair); err != nil {
		s.tidy(ctx, func(handle holds.Handle) bool { return handle == handleOf(storage) })
		return err
	}
	s.giveHeadStart(ctx, claim.Namespace, name)
	return nil
}
