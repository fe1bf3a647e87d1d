package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/vmware-tanzu/velero/pkg/plugin/velero"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// upload names the objects of a cut that is not ready yet, or not finished. The anchor exists only if the content was deleted, or may yet be.
// group is the VolumeGroupSnapshot of a cut that is a member of one.
type upload struct{ namespace, claim, snapshot, content, anchor, group string }

// String is the id of Velero's operation. Velero may ask from another process, so the id has all that is needed.
func (u upload) String() string {
	return strings.TrimSuffix(strings.Join([]string{u.namespace, u.claim, u.snapshot, u.content, u.anchor, u.group}, "/"), "/")
}

// Progress says whether storage has made a cut ready.
func (s *Session) Progress(ctx context.Context, operation string) (velero.OperationProgress, error) {
	parts := strings.Split(operation, "/")
	if len(parts) == 5 {
		parts = append(parts, "")
	}
	if len(parts) != 6 {
		return velero.OperationProgress{}, fmt.Errorf("%q is no operation of Holdfast's", operation)
	}
	u := upload{parts[0], parts[1], parts[2], parts[3], parts[4], parts[5]}
	if s.finishing.await(u.namespace, cmp.Or(u.group, u.snapshot)) {
		return velero.OperationProgress{Completed: true}, nil
	}
	waitingFor, err := s.checkUpload(ctx, u)
	if err != nil {
		return velero.OperationProgress{Completed: true, Err: fmt.Sprintf("%s/%s has no usable snapshot in this backup: %v", u.namespace, u.claim, err)}, nil
	}
	if waitingFor != "" {
		s.logIn(u.namespace).Infof("%s/%s: waiting: %s", u.namespace, u.claim, waitingFor)
	}
	return velero.OperationProgress{Completed: waitingFor == "", Description: waitingFor}, nil
}

// checkUpload returns what a cut still waits for, or why it has failed. An API call that fails is tried again at the next poll.
func (s *Session) checkUpload(ctx context.Context, u upload) (waitingFor string, failure error) {
	content, err := s.heldContent(ctx, u)
	if err != nil {
		return err.Error(), nil
	}
	if content == nil {
		return "", errors.New("its VolumeSnapshotContent was deleted before it was ready. Back up again")
	}
	if !snapshots.ContentReady(content) {
		s.cutter.WakeMember(ctx, content)
		return judgeUnready(content, s.backup.Spec.ItemOperationTimeout.Duration, time.Now())
	}
	// The sidecar of a driver without ListSnapshots calls any anchor ready, and gives it no size.
	if content.Name == u.anchor && ptr.Deref(content.Status.RestoreSize, 0) == 0 {
		return "", errors.New("its VolumeSnapshotContent was deleted before it was ready, and the driver cannot say whether it is now. Back up again")
	}
	if u.group != "" {
		return s.finishGroupUpload(ctx, u), nil
	}
	snapshot, err := kube.Find[holds.Snapshot](ctx, s.Client, u.namespace, u.snapshot)
	if snapshot != nil && holds.BelongTogether(content, snapshot) {
		err = s.finishCut(ctx, snapshot, content)
	}
	if err != nil {
		return err.Error(), nil
	}
	return "", nil
}

// judgeUnready returns what a content that is not ready waits for, or why waiting is over.
func judgeUnready(content *holds.Content, timeout time.Duration, now time.Time) (waitingFor string, failure error) {
	var lastError string
	if complaint := holds.Complaint(content); complaint != "" {
		lastError = " (its last error: " + complaint + ")"
	}
	// Velero's own timeout may end in the same second, and would not name the claim.
	outOfTime := now.Sub(content.CreationTimestamp.Time)+time.Second > timeout
	switch {
	case snapshots.ContentFailed(content, now):
		return "", errors.New(holds.Complaint(content))
	case outOfTime:
		return "", fmt.Errorf("storage did not make it ready within %s%s. Check the driver, or raise --item-operation-timeout", timeout, lastError)
	}
	return "storage is making the snapshot ready" + lastError, nil
}

// heldContent returns the cut's content with the hold on it, or the anchor that has taken its place.
func (s *Session) heldContent(ctx context.Context, u upload) (*holds.Content, error) {
	content, err := kube.Find[holds.Content](ctx, s.Client, "", u.content)
	switch {
	case err != nil:
		return nil, err
	case content == nil || content.DeletionTimestamp != nil:
		anchor, err := kube.Find[holds.Content](ctx, s.Client, "", u.anchor)
		if anchor != nil && content != nil {
			err = s.Ledger.HurryReplaced(ctx, content)
		}
		return anchor, err
	case holds.RoleOf(content) == holds.RoleUser:
		// Until a cut is ready, the driver's sidecar keeps replacing all of its annotations with those in its cache.
		return content, s.Ledger.HoldCut(ctx, s.cutter.Hold, content, u.claim)
	}
	return content, nil
}
