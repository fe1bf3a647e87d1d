package holds

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/pkg/records"
)

// The sidecar takes its finalizer off a content whose reference has a UID only if it has this annotation.
func TestAnAnchorCanBeDeletedByHandAndKeepsItsSnapshot(t *testing.T) {
	anchor := new(Ledger).newAnchor("id", records.Storage{Driver: "rbd", Handle: "snap-1", Cut: true, Policy: Delete})
	require.NotEmpty(t, anchor.Spec.VolumeSnapshotRef.UID)
	require.Contains(t, anchor.Annotations, "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted")
	require.Equal(t, Retain, anchor.Spec.DeletionPolicy)
}
