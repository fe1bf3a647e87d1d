package datavolumes

import (
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// unfinishedPhases say in progress or failed. A phase that is missing or unknown proves nothing.
var unfinishedPhases = regexp.MustCompile(`^(Pending|PendingPopulation|WaitForFirstConsumer|PVCBound|UploadReady|Paused|Failed|\w+Scheduled|\w+InProgress)$`)

// Progress returns how far a claim's DataVolume had got. dataVolume is the one of the claim's name, or nil.
func Progress(claim metav1.Object, dataVolume *unstructured.Unstructured) records.DataVolume {
	if dataVolume == nil {
		if complete(claim) {
			return records.DataVolumeCollected
		}
		return ""
	}
	phase, _, _ := unstructured.NestedString(dataVolume.Object, "status", "phase")
	underWay := unfinishedPhases.MatchString(phase) || phase != "Succeeded" && hasStagesLeft(claim)
	// A claim that the DataVolume does not own is somebody's data, whatever the DataVolume says.
	if underWay && !complete(claim) && ownedBy(claim, Kind.Kind) {
		return records.DataVolumeUnfinished
	}
	return records.DataVolumeFinished
}

func complete(claim metav1.Object) bool {
	marks := claim.GetAnnotations()
	imported := marks[podPhase] == "Succeeded" && !hasStagesLeft(claim)
	return imported || marks[cloneOf] != "" || marks[populatedFor] != "" || marks[garbageCollected] == "true"
}

// hasStagesLeft is for a multi-stage import, each of whose stages has a pod that succeeds.
// A claim that a populator filled keeps its last checkpoint when the import is done.
func hasStagesLeft(claim metav1.Object) bool {
	marks := claim.GetAnnotations()
	return marks[currentCheckpoint] != "" && marks[checkpointsDone] == ""
}

// HalfCopied reports whether a claim's own marks say that CDI had begun to fill it, and had not finished. It is for when the DataVolume has gone.
func HalfCopied(claim metav1.Object) bool {
	return Importing(claim) && (claim.GetAnnotations()[podPhase] != "" || hasStagesLeft(claim))
}

// ClearInProgress takes off the mark for which the KubeVirt plugin leaves a claim out of a restore.
func ClearInProgress(claim metav1.Object) { kube.Unannotate(claim, inProgress) }

// Importing reports whether CDI has still to fill a claim, and so would write over any volume that the claim bound.
func Importing(claim metav1.Object) bool { return ownedBy(claim, Kind.Kind) && !complete(claim) }

// Adoptable reports whether a DataVolume of a claim's name would take the claim as it is.
func Adoptable(claim metav1.Object) bool {
	return claim.GetAnnotations()[populatedFor] == claim.GetName()
}

// SetPopulated marks a claim that has its data for adoption, or unmarks one that has none.
// The completion marks always stay: without them CDI would import over what is there.
func SetPopulated(claim metav1.Object, populated bool) {
	if populated {
		kube.Annotate(claim, populatedFor, claim.GetName())
		ClearInProgress(claim)
	} else {
		kube.Unannotate(claim, populatedFor)
	}
}

// FixClaim removes the tokens and the populator reference that CDI left on a claim. archived still has its owners.
func FixClaim(item *unstructured.Unstructured, archived metav1.Object) {
	kube.Unannotate(item, staleTokens...)
	if !madeByCDI(archived) && !complete(archived) {
		// A user's own claim still needs the populator that it waits for.
		return
	}
	for _, field := range []string{"dataSource", "dataSourceRef"} {
		if group, _, _ := unstructured.NestedString(item.Object, "spec", field, "apiGroup"); group == Group {
			unstructured.RemoveNestedField(item.Object, "spec", field)
		}
	}
}
