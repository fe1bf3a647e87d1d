package restore

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// finding is the verdict on one object of an operation.
type finding struct {
	snapshots.Verdict
	// subject names the object, and failure says that it did not come back.
	subject, failure string
}

func (s *Session) check(ctx context.Context, op operation) ([]finding, error) {
	inspector := snapshots.Inspector{Client: s.Client, Since: op.Started}
	if op.Claim != "" {
		return s.checkClaim(ctx, inspector, op)
	}
	if op.Instance != nil {
		return s.checkInstance(ctx, op)
	}
	ofSnapshots, snapshotsErr := s.checkSnapshots(ctx, inspector, op)
	if snapshotsErr == nil {
		var ofMachine []finding
		ofMachine, snapshotsErr = s.finishMachineSnapshot(ctx, op, ofSnapshots)
		ofSnapshots = append(ofSnapshots, ofMachine...)
	}
	ofGroups, groupsErr := s.checkGroups(ctx, op)
	ofExpected, expectedErr := s.checkExpected(ctx, op)
	return slices.Concat(ofGroups, ofSnapshots, ofExpected), errors.Join(snapshotsErr, groupsErr, expectedErr)
}

func (s *Session) checkSnapshots(ctx context.Context, inspector snapshots.Inspector, op operation) ([]finding, error) {
	if len(op.Snapshots) == 0 {
		return nil, nil
	}
	listed, err := holds.ListSnapshots(ctx, s.Client, op.Namespace)
	if err != nil {
		return nil, err
	}
	live := make(map[string]*holds.Snapshot, len(listed))
	for i := range listed {
		live[listed[i].Name] = &listed[i]
	}
	var found []finding
	pending := 0
	for _, name := range op.Snapshots {
		// There may be thousands, and one that is ready needs no further call.
		snapshot := live[name]
		if snapshot != nil && snapshot.DeletionTimestamp == nil && snapshots.Ready(snapshot) {
			continue
		}
		// Nor is it worth asking why one is not ready while the controllers have hardly had time, or of more than an error could name.
		verdict := snapshots.Verdict{State: snapshots.StateWaiting, Cause: "it is not ready yet"}
		if snapshot == nil || time.Since(op.Started) > snapshotsSettle && pending < maxNamed {
			facts, err := inspector.Snapshot(ctx, snapshot)
			if err != nil {
				return nil, err
			}
			verdict = snapshots.JudgeSnapshot(facts, time.Now())
		}
		if verdict.Pending() {
			pending++
		}
		found = append(found, finding{verdict, "VolumeSnapshot " + op.Namespace + "/" + name, snapshotFailure(op.Namespace, name, verdict.Cause)})
	}
	return found, nil
}

// snapshotsSettle is how long the snapshot controller gets for a namespace's snapshots before each is looked into.
const snapshotsSettle = 5 * time.Second

func (s *Session) checkClaim(ctx context.Context, inspector snapshots.Inspector, op operation) ([]finding, error) {
	facts, err := inspector.Claim(ctx, op.Namespace, op.Claim, snapshots.Origin{Snapshot: op.Source, Volume: op.Volume})
	if err != nil {
		return nil, err
	}
	verdict := snapshots.JudgeClaim(facts, time.Now())
	switch {
	case verdict.State == snapshots.StateRestored:
		err = s.finishClaim(ctx, inspector, facts.Claim)
	case facts.Source.Content != nil && facts.Source.Snapshot.Name == op.Source:
		err = s.Ledger.SawClaim(ctx, facts.Source.Content)
	}
	return []finding{{verdict, op.Namespace + "/" + op.Claim, claimFailure(op.Namespace, op.Claim, verdict.Cause)}}, err
}

// finishClaim gives a bound claim's volume what the old one had, and removes the VolumeSnapshot that it was provisioned from.
func (s *Session) finishClaim(ctx context.Context, inspector snapshots.Inspector, claim *corev1.PersistentVolumeClaim) error {
	source, err := inspector.Source(ctx, claim)
	if source.Content == nil || holds.RoleOf(source.Content) != holds.RoleWorking {
		return err
	}
	if err := holds.FinishVolume(ctx, s.Client, source.Content, claim); err != nil {
		return err
	}
	s.warnIfNotExpanded(ctx, source.Content, claim)
	return s.removeSpentSnapshots(ctx)
}

// removeSpentSnapshots takes those of all bound claims in one pass, so that the other claims' operations find theirs gone.
func (s *Session) removeSpentSnapshots(ctx context.Context) error {
	working, err := s.Ledger.WorkingHandles(ctx)
	if err == nil {
		s.tidy(ctx, holds.Among(working))
	}
	return err
}
