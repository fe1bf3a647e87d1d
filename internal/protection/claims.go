package protection

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// HasData is false of a claim that has no volume yet and waits for no snapshot, and of a pod's ephemeral volume.
func HasData(claim *corev1.PersistentVolumeClaim) bool {
	return (claim.Status.Phase != corev1.ClaimPending || snapshots.HasWorkingSource(claim)) && !kube.IsEphemeralClaim(claim)
}

// isWorthKeeping is also false of the temporary claims of CDI, of the data mover and of a swap.
func isWorthKeeping(claim *corev1.PersistentVolumeClaim) bool {
	// A claim that no controller has seen yet has no phase.
	return claim.Status.Phase != "" && HasData(claim) && !trash.IsScratch(claim) && !swap.IsCopy(claim)
}

func needsBackup(claim *corev1.PersistentVolumeClaim) bool {
	return isWorthKeeping(claim) && !filters.LabelledOut(claim)
}

// Archived is what tells a backup's claim from another of its name.
type Archived struct {
	UID    types.UID
	Volume string
	// HoldID is the backup's, and Storage its snapshot of the claim, if Holdfast took one.
	HoldID  string
	Storage *records.Storage
}

// Is reports whether a live claim is the archived one, or came back with its data.
func (a Archived) Is(live *corev1.PersistentVolumeClaim) bool {
	if a.UID == live.UID {
		return true
	}
	// A volume's name alone shows nothing: local volumes are wiped and offered again under the same one.
	recovered := points.Accepted(live) && live.Spec.VolumeName != "" && a.Volume == live.Spec.VolumeName
	rolledBack := points.Accepted(live) && live.Annotations[keys.RestoredFrom] == a.HoldID
	return recovered || rolledBack || a.Storage != nil && snapshots.RestoredFrom(live, *a.Storage)
}

// mayBeRestored reports whether a backup from before a claim was made can have its data.
func mayBeRestored(claim *corev1.PersistentVolumeClaim) bool {
	return points.Accepted(claim) || snapshots.HasWorkingSource(claim)
}
