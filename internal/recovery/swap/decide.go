package swap

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/volumes"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// facts is all that decide knows of one swap. An object that does not exist is nil. Claims are read before volumes.
type facts struct {
	*Swap
	// wanted is the volume that the claim is to get.
	wanted *corev1.PersistentVolume
	// holder is the swap's temporary claim.
	holder *corev1.PersistentVolumeClaim
	// live has the claim's namespace and name, and present is the volume that it names.
	live    *corev1.PersistentVolumeClaim
	present *corev1.PersistentVolume
	// pods are those of the claim's namespace.
	pods []corev1.Pod
	// swapped are the live claims of all swaps.
	swapped []*corev1.PersistentVolumeClaim
	// missing are the swaps that have no live claim.
	missing []*Swap
}

// stage orders the steps of all swaps: none takes a step while another has an earlier one to take.
// So no pod is stopped until every volume is ready, and none starts again on some old claims and some new ones.
type stage int

const (
	securingVolumes stage = iota
	deletingClaims
	// bindingEarly is for a claim that is missing or Pending. Bound any sooner, it would let a pod start on it and on another claim's old volume.
	bindingEarly
	deletingPods
	// deletingPrimaries comes last, as an operator that sees a replica without its primary begins to fail over.
	deletingPrimaries
	binding
	finished
)

type action string

const (
	wait        action = "wait"
	giveUp      action = "give up"
	pinVolume   action = "put the claim's volume under the trash's marks"
	reserve     action = "reserve the wanted volume"
	deleteClaim action = "delete the claim"
	deletePods  action = "delete the pods"
	createClaim action = "create the claim"
	nudgeClaim  action = "make Kubernetes look at the claim again"
	nothing     action = "nothing"
)

// step is the next thing to do for one swap.
type step struct {
	stage  stage
	action action
	// reason is what is waited for, why it is given up, or why a deletion is safe.
	reason string
	claim  *corev1.PersistentVolumeClaim
	pin    trash.Pin
	pods   []corev1.Pod
}

// decide returns the next step from the cluster's state alone, so any step can follow a crash or somebody else's write.
// It deletes a claim, or the pods that keep a Terminating claim alive, only if that can destroy no volume.
func decide(f facts) step {
	if f.wanted == nil || f.wanted.DeletionTimestamp != nil {
		return step{action: giveUp, reason: "PersistentVolume " + f.Volume.Name + " has been deleted"}
	}
	switch {
	case belongsTo(f.wanted, f.live):
		return f.withWantedVolume()
	case belongsTo(f.wanted, f.holder):
		return f.leaveTemporaryClaim()
	case !f.isStillOurs():
		return step{action: giveUp, reason: "something else has taken PersistentVolume " + f.wanted.Name + " or changed its claimRef"}
	case !volumes.Retained(f.wanted):
		return step{action: giveUp, reason: "PersistentVolume " + f.wanted.Name + " no longer has the reclaim policy Retain"}
	case belongsTo(f.present, f.live) && !outlives(f.present, f.live):
		return step{action: pinVolume, claim: f.live, pin: trash.PinReplaced}
	case f.live != nil && !belongsTo(f.present, f.live) && datavolumes.Importing(f.live):
		return f.removeImportingClaim()
	case trash.Reserved(f.wanted) && volumes.NamesClaim(f.wanted, f.Claim) && f.isNoted():
		return f.withReservedVolume()
	case !trash.Reserved(f.wanted) && !trash.InTrash(f.wanted):
		return step{action: wait, reason: "Kubernetes to release PersistentVolume " + f.wanted.Name}
	case f.live == nil || f.bindsOnceReserved():
		return step{stage: bindingEarly, action: reserve}
	}
	return step{action: reserve}
}

// belongsTo goes by the volume's claimRef, which no tenant can write.
func belongsTo(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return volume != nil && claim != nil && volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == claim.UID
}

// outlives reports whether a volume goes to the trash with its claim, whatever its namespace's settings are or become.
func outlives(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	marks, _ := trash.Read(volume)
	return marks != nil && marks.Claim.UID == claim.UID && marks.Pin != "" && marks.Window.Duration > 0 && volumes.Retained(volume)
}

// isStillOurs reports whether the wanted volume is where the plan saw it, or where this swap has put it since.
func (f facts) isStillOurs() bool {
	now, planned := f.wanted.Spec.ClaimRef, f.Volume.Spec.ClaimRef
	if now == nil || f.wanted.UID != f.Volume.UID {
		return false
	}
	unmoved := planned != nil && now.Namespace == planned.Namespace && now.Name == planned.Name && now.UID == planned.UID
	return unmoved || volumes.NamesClaim(f.wanted, f.Claim)
}

func (f facts) isNoted() bool {
	_, noted := readNote(f.wanted)
	return noted
}

// withWantedVolume takes a claim that has the wanted volume. If it is Terminating, it must go before it can be made again.
func (f facts) withWantedVolume() step {
	switch {
	case f.live.DeletionTimestamp != nil && belongsTo(f.present, f.live) && !outlives(f.present, f.live):
		pin := trash.PinReplaced
		if f.present.Name == f.wanted.Name {
			pin = trash.PinRescued
		}
		return step{action: pinVolume, claim: f.live, pin: pin}
	case f.live.DeletionTimestamp != nil && (outlives(f.wanted, f.live) || f.isHeldAside()):
		return f.letGo(f.live)
	case f.live.DeletionTimestamp == nil && f.live.Status.Phase == corev1.ClaimBound && f.live.Spec.VolumeName == f.wanted.Name:
		return step{stage: finished, action: nothing}
	}
	reason := "Kubernetes to bind PVC " + kube.Name(f.live) + " to PersistentVolume " + f.wanted.Name
	if f.live.DeletionTimestamp != nil {
		return step{stage: binding, action: wait, reason: reason}
	}
	// Kubernetes does not try a binding again that has stopped half way, until its next look at every claim.
	return step{stage: binding, action: nudgeClaim, claim: f.live, reason: reason}
}

// isHeldAside reports whether Kubernetes gave the reserved volume to a claim that was deleted before it learned of that.
func (f facts) isHeldAside() bool {
	return f.live.Spec.VolumeName != f.wanted.Name && volumes.Retained(f.wanted)
}

func (f facts) leaveTemporaryClaim() step {
	switch {
	case !outlives(f.wanted, f.holder) || !f.isNoted():
		return step{action: pinVolume, claim: f.holder, pin: trash.PinMoving}
	case f.holder.DeletionTimestamp == nil:
		return step{action: deleteClaim, claim: f.holder, reason: "it is temporary, and its volume is under the trash's marks"}
	}
	return step{action: wait, reason: goingOf(f.holder)}
}

// removeImportingClaim takes a claim without a volume, which must go before the wanted one is reserved for its name.
func (f facts) removeImportingClaim() step {
	if f.live.DeletionTimestamp != nil {
		return f.letGo(f.live)
	}
	return step{stage: deletingClaims, action: deleteClaim, claim: f.live, reason: "it has no volume, and CDI would import into the one that it is to get"}
}

// withReservedVolume takes a swap whose wanted volume binds the next claim of the name. The live claim's own volume, if any, is safe.
func (f facts) withReservedVolume() step {
	live := f.live
	switch {
	case live == nil && f.goingSibling() != nil:
		return step{stage: binding, action: wait, reason: f.letGo(f.goingSibling()).reason}
	case live == nil && f.awaitsPrimary():
		return step{stage: binding, action: wait, reason: "the primary's PVCs to be made before PVC " + kube.Name(f.Claim)}
	case live == nil:
		return step{stage: binding, action: createClaim}
	case f.bindsOnceReserved():
		return step{stage: bindingEarly, action: nudgeClaim, claim: live, reason: "Kubernetes to bind PVC " + kube.Name(live) + " to PersistentVolume " + f.wanted.Name}
	case live.DeletionTimestamp != nil:
		return f.letGo(f.live)
	case belongsTo(f.present, live):
		return step{stage: deletingClaims, action: deleteClaim, claim: live, reason: "it gets another volume, and its own is under the trash's marks"}
	case f.present != nil && mayBind(f.present, live):
		// Kubernetes writes the volume first, so no precondition on the claim would notice that it has just been bound.
		return step{stage: deletingClaims, action: wait, reason: "Kubernetes to bind PVC " + kube.Name(live) + " to the PersistentVolume that it names, " + f.present.Name}
	}
	return step{stage: deletingClaims, action: deleteClaim, claim: live, reason: "it has no volume, and cannot bind the one that is reserved for it"}
}

// bindsOnceReserved reports whether Kubernetes gives the live claim the wanted volume, as soon as that is reserved.
func (f facts) bindsOnceReserved() bool {
	live := f.live
	return live.DeletionTimestamp == nil && (live.Spec.VolumeName == f.wanted.Name || live.Spec.VolumeName == "" && fits(live, f.wanted))
}

func mayBind(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return volume.Spec.ClaimRef == nil || trash.Reserved(volume) && volumes.NamesClaim(volume, claim)
}

// fits reports whether Kubernetes binds a claim that names no volume to one that is reserved for it. Class and selector do not count then.
func fits(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) bool {
	const filesystem = corev1.PersistentVolumeFilesystem
	lacksMode := slices.ContainsFunc(claim.Spec.AccessModes, func(mode corev1.PersistentVolumeAccessMode) bool {
		return !slices.Contains(volume.Spec.AccessModes, mode)
	})
	return !lacksMode && claim.Spec.Resources.Requests.Storage().Cmp(*volume.Spec.Capacity.Storage()) <= 0 &&
		ptr.Deref(claim.Spec.VolumeMode, filesystem) == ptr.Deref(volume.Spec.VolumeMode, filesystem) &&
		ptr.Deref(claim.Spec.VolumeAttributesClassName, "") == ptr.Deref(volume.Spec.VolumeAttributesClassName, "")
}

// letGo takes a Terminating claim whose volume is safe.
func (f facts) letGo(claim *corev1.PersistentVolumeClaim) step {
	pods := slices.DeleteFunc(PodsOn(f.pods, claim.Name), isStopping)
	if len(pods) > 0 {
		turn := deletingPods
		if isOfAPrimary(claim) {
			turn = deletingPrimaries
		}
		return step{stage: turn, action: deletePods, pods: pods, reason: "it keeps Terminating PVC " + claim.Name + " from going, whose volume is safe"}
	}
	if stopping := PodsOn(f.pods, claim.Name); len(stopping) > 0 {
		return step{stage: binding, action: wait, reason: "pod " + kube.Name(&stopping[0]) + " to stop"}
	}
	return step{stage: binding, action: wait, reason: goingOf(claim)}
}

// isStopping reports whether a pod's deletion waits for its kubelet or for a finalizer. With no grace period it waits for
// neither: the API server marks the pod and removes it in two writes, and a request that is cancelled between them must be repeated.
func isStopping(pod corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && (ptr.Deref(pod.DeletionGracePeriodSeconds, 0) != 0 || len(pod.Finalizers) > 0)
}

func goingOf(claim *corev1.PersistentVolumeClaim) string {
	return fmt.Sprintf("PVC %s to go. It has finalizers %v", kube.Name(claim), claim.Finalizers)
}

// PodsOn returns the pods that keep a claim from going. One without a node does not: it waits, and starts on the next claim of that name.
func PodsOn(pods []corev1.Pod, claim string) []corev1.Pod {
	var found []corev1.Pod
	for _, pod := range pods {
		if Mounts(&pod, claim) && pod.Spec.NodeName != "" {
			found = append(found, pod)
		}
	}
	return found
}

// Mounts reports whether a pod has a claim among its volumes.
func Mounts(pod *corev1.Pod, claim string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		return volume.PersistentVolumeClaim != nil && volume.PersistentVolumeClaim.ClaimName == claim
	})
}
