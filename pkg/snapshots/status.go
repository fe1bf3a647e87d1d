package snapshots

import (
	"context"
	"errors"
	"strings"
	"time"

	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// Ready reports whether a snapshot can be restored from.
func Ready(snapshot *holds.Snapshot) bool {
	return snapshot.Status != nil && ptr.Deref(snapshot.Status.ReadyToUse, false)
}

// ContentReady is Ready for a VolumeSnapshotContent.
func ContentReady(content *holds.Content) bool {
	return content.Status != nil && ptr.Deref(content.Status.ReadyToUse, false)
}

// Complaint returns the error in a snapshot's status.
func Complaint(snapshot *holds.Snapshot) string {
	if snapshot.Status == nil || snapshot.Status.Error == nil {
		return ""
	}
	return ptr.Deref(snapshot.Status.Error.Message, "")
}

// Failed reports whether waiting for a snapshot is no use: it shows an error that does not pass by itself.
func Failed(snapshot *holds.Snapshot, now time.Time) bool {
	if Ready(snapshot) || snapshot.Status == nil {
		return false
	}
	var takenAt time.Time
	if snapshot.Status.CreationTime != nil {
		takenAt = snapshot.Status.CreationTime.Time
	}
	return errorStands(snapshot.Status.Error, snapshot.CreationTimestamp.Time, takenAt, now)
}

// ContentFailed is Failed for a VolumeSnapshotContent.
func ContentFailed(content *holds.Content, now time.Time) bool {
	if content.Status == nil || ptr.Deref(content.Status.ReadyToUse, false) {
		return false
	}
	var takenAt time.Time
	if content.Status.CreationTime != nil {
		takenAt = time.Unix(0, *content.Status.CreationTime)
	}
	return errorStands(content.Status.Error, content.CreationTimestamp.Time, takenAt, now)
}

// ContentName returns the content that a snapshot names, or "" if it has none yet.
func ContentName(snapshot *holds.Snapshot) string {
	if name := snapshot.Spec.Source.VolumeSnapshotContentName; name != nil {
		return *name
	}
	if snapshot.Status == nil {
		return ""
	}
	return ptr.Deref(snapshot.Status.BoundVolumeSnapshotContentName, "")
}

// ContentOf returns a snapshot's content, or nil unless that content names the snapshot in turn.
func ContentOf(ctx context.Context, c client.Reader, snapshot *holds.Snapshot) (*holds.Content, error) {
	name := ContentName(snapshot)
	if name == "" || strings.ContainsAny(name, "/%") {
		return nil, nil
	}
	content, err := kube.Find[holds.Content](ctx, c, "", name)
	if content == nil || !holds.BelongTogether(content, snapshot) {
		return nil, err
	}
	return content, nil
}

// AlreadyPaired reports whether a snapshot of that name is on a handle. One that is not is an error.
func AlreadyPaired(ctx context.Context, c client.Reader, namespace, name string, handle holds.Handle) (bool, error) {
	live, err := kube.Find[holds.Snapshot](ctx, c, namespace, name)
	if live == nil {
		if kube.NotServed(err) {
			err = nil
		}
		return false, err
	}
	content, err := ContentOf(ctx, c, live)
	switch {
	case err != nil:
		return false, err
	case live.DeletionTimestamp != nil:
		return false, errors.New("a snapshot of that name is being deleted. Try again when it has gone")
	case content == nil || holds.HandleOf(content) != handle:
		return false, errors.New("the name is taken by another snapshot, which was left alone. Delete that and try again, or use another namespace")
	}
	return true, nil
}
