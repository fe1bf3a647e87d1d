package backup

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// workingContent returns the content of a restored claim's working pair, or nil if the pair has gone.
func (s *Session) workingContent(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*holds.Content, error) {
	snapshot, err := kube.Find[holds.Snapshot](ctx, s.Client, claim.Namespace, holds.SourceSnapshot(claim))
	if snapshot == nil {
		return nil, err
	}
	return snapshots.ContentOf(ctx, s.Client, snapshot)
}

// holdWorkingPair holds the snapshot that a restored claim is still waiting for, which is its only data.
func (s *Session) holdWorkingPair(ctx context.Context, claim *corev1.PersistentVolumeClaim, cluster string) (records.Claim, error) {
	content, err := s.awaitWorkingPair(ctx, claim)
	if err != nil {
		return records.Claim{}, fmt.Errorf("it was restored but is not bound, and the snapshot that it waits for is gone or not ready (%w). See to its restore", err)
	}
	described, errs := s.Ledger.HoldAndDescribe(ctx, s.hold, []*holds.Content{content}, cluster)
	if errs[0] != nil {
		return records.Claim{}, fmt.Errorf("holding the snapshot that it waits for: %w", errs[0])
	}
	if err := s.noteBorrowed(ctx, holds.HandleOf(content)); err != nil {
		return records.Claim{}, err
	}
	storage := described[0]
	if storage.Cluster != cluster {
		s.logIn(claim.Namespace).Warnf("%s waits for a snapshot of another cluster's, which can still delete it. Start a pod on the claim, and back up again", kube.Name(claim))
	}
	s.holdSourceOf(ctx, claim.Namespace, kube.Name(claim), content, &storage, cluster)
	return records.Claim{Cover: records.CoverHoldfast, Storage: &storage, Volume: holds.VolumeOf(content)}, nil
}

// awaitWorkingPair returns the content of a restored claim's snapshot once that is ready, within the backup's own timeout.
func (s *Session) awaitWorkingPair(ctx context.Context, claim *corev1.PersistentVolumeClaim) (*holds.Content, error) {
	waiting, cancel := context.WithTimeout(ctx, s.cutter.Timeout)
	defer cancel()
	var facts snapshots.SnapshotFacts
	err := kube.Until(waiting, func() (string, error) {
		snapshot, err := kube.Find[holds.Snapshot](ctx, s.Client, claim.Namespace, holds.SourceSnapshot(claim))
		if err != nil {
			return "", err
		}
		facts, err = snapshots.Inspector{Client: s.Client}.Snapshot(ctx, snapshot)
		if err != nil {
			return "", err
		}
		switch verdict := snapshots.JudgeSnapshot(facts, time.Now()); verdict.State {
		case snapshots.StateRestored:
			return "", nil
		case snapshots.StateFailed:
			return "", errors.New(verdict.Cause)
		default:
			return "storage: " + verdict.Cause, nil
		}
	})
	return facts.Content, err
}
