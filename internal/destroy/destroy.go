// Package destroy has every call with which Holdfast can destroy data, or remove something that guards it.
// TestNothingElseDestroys fails when such a call appears in any other package.
//
// Nothing is decided here. Each function takes the object as it was judged, and the reason that a pure
// decision gave. The API server refuses the write with a conflict if the object was replaced since or, where
// its state matters, changed. Then judge it again: never retry with a fresher copy and the old verdict.
//
//	Call                      Pure decision before it
//	Content                   holds.Decide, holds.decideCut, holds.mayDropCopy, probe.isScratchContent, restore.whyVelerosContentMayGo
//	SetContentPolicyToDelete  holds.Decide, holds.decideCut, probe.isScratchContent
//	Snapshot                  holds.Decide, holds.decideCut; none in Cutter.Finish, on a cut that it made and held
//	Hold                      holds.BackupOwnsHold, holds.idsOfMissingBackups, holds.isEarlierCut; none in Secure, on a hold that it just made
//	Claim                     retention.Decide, swap.decide, swap.decideDisposal
//	Pod                       swap.decide; none in browse, on the pod that it made
//	Volume                    volumes.onlyReserved
//	SetVolumePolicy           volumes.decideInheritance, drill.decideVolume, trash.Decide, trash.Purge, trash.Uninstall, trash.AfterHolds, trash.WithoutHolds, swap.decideDisposal, probe.isScratchVolume, swap.decideVolumeOfCopy
//	ArchivedVolumePolicy      trash.OwnPolicy
//	Namespace                 drill.whyNamespaceMayGo, recovery.isStagingOf; none in probe, on the namespace that it made and what is in it
//	Finalizers                finalizers.Rules.Decide, drill.whyFinalizerMayGo, holds.sourceFinalizerIsStale
//	Owners                    owners.decide
//	ArchivedFinalizers        finalizers.Rules.Decide
//	Marks, Bookkeeping        uninstall.decide
//
// Through a groups.View, the calls on snapshots and contents reach the group kinds, and holds.DecideGroup comes before them.
//
// Errors wrap the API server's, so apierrors.IsConflict and client.IgnoreNotFound work on them.
package destroy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// ErrNotJudged means that a call had no reason, or an object that was not read from the cluster. Nothing was written.
var ErrNotJudged = errors.New("refused, as it needs a reason and the object's UID and resourceVersion")

// Content deletes a VolumeSnapshotContent that has not changed. With policy Delete, its snapshot goes from storage.
func Content(ctx context.Context, c client.Writer, judged *snapshotv1.VolumeSnapshotContent, reason string) error {
	return deleteObject(ctx, c, "VolumeSnapshotContent", judged, unchanged(judged), reason)
}

// Snapshot deletes a VolumeSnapshot. Its content's policy says what becomes of storage, so its own state does not matter.
func Snapshot(ctx context.Context, c client.Writer, judged *snapshotv1.VolumeSnapshot, reason string) error {
	return deleteObject(ctx, c, "VolumeSnapshot", judged, notReplaced(judged), reason)
}

// Claim deletes a PersistentVolumeClaim that has not changed.
func Claim(ctx context.Context, c client.Writer, judged *corev1.PersistentVolumeClaim, reason string) error {
	return deleteObject(ctx, c, "PVC", judged, unchanged(judged), reason)
}

// Pod deletes a pod with its own grace period, and never a newer one of the same name. A Terminating claim goes with its last pod.
func Pod(ctx context.Context, c client.Writer, judged *corev1.Pod, reason string) error {
	return deleteObject(ctx, c, "pod", judged, notReplaced(judged), reason)
}

// Volume deletes a PersistentVolume that has not changed.
func Volume(ctx context.Context, c client.Writer, judged *corev1.PersistentVolume, reason string) error {
	return deleteObject(ctx, c, "PersistentVolume", judged, unchanged(judged), reason)
}

// Namespace deletes a namespace with all that is in it, and never a newer one of the same name.
func Namespace(ctx context.Context, c client.Writer, judged *corev1.Namespace, reason string) error {
	return deleteObject(ctx, c, "namespace", judged, notReplaced(judged), reason)
}

// SetContentPolicyToDelete makes the deletion of an unchanged content, or of its VolumeSnapshot, reach storage.
// alsoEdit, if not nil, makes other changes in the same write. judged gets the new state.
func SetContentPolicyToDelete(ctx context.Context, c client.Writer, judged *snapshotv1.VolumeSnapshotContent, alsoEdit func(*snapshotv1.VolumeSnapshotContent), reason string) error {
	edited := judged.DeepCopy()
	if alsoEdit != nil {
		alsoEdit(edited)
	}
	edited.Spec.DeletionPolicy = snapshotv1.VolumeSnapshotContentDelete
	if err := patch(ctx, c, "setting policy Delete on VolumeSnapshotContent", judged, edited, reason); err != nil {
		return err
	}
	*judged = *edited
	return nil
}

// SetVolumePolicy sets the reclaim policy of an unchanged volume. With any but Retain, its data goes with its claim.
// alsoEdit, if not nil, makes other changes in the same write. judged gets the new state.
func SetVolumePolicy(ctx context.Context, c client.Writer, judged *corev1.PersistentVolume, policy corev1.PersistentVolumeReclaimPolicy, alsoEdit func(*corev1.PersistentVolume), reason string) error {
	edited := judged.DeepCopy()
	if alsoEdit != nil {
		alsoEdit(edited)
	}
	edited.Spec.PersistentVolumeReclaimPolicy = policy
	if err := patch(ctx, c, "setting reclaim policy "+string(policy)+" on PersistentVolume", judged, edited, reason); err != nil {
		return err
	}
	*judged = *edited
	return nil
}

// Hold takes one backup's hold off an unchanged content. After the last, its snapshot may be destroyed.
// alsoEdit, if not nil, makes other changes in the same write. judged gets the new state.
func Hold(ctx context.Context, c client.Writer, judged *snapshotv1.VolumeSnapshotContent, id string, alsoEdit func(*snapshotv1.VolumeSnapshotContent), reason string) error {
	edited := judged.DeepCopy()
	if alsoEdit != nil {
		alsoEdit(edited)
	}
	delete(edited.Annotations, keys.HoldPrefix+id)
	if err := patch(ctx, c, "taking hold "+id+" off VolumeSnapshotContent", judged, edited, reason); err != nil {
		return err
	}
	*judged = *edited
	return nil
}

// Finalizers removes finalizers from a live object that has not changed. judged gets the new finalizers and resourceVersion.
func Finalizers(ctx context.Context, c client.Writer, judged client.Object, unwanted []string, reason string) error {
	edited := judged.DeepCopyObject().(client.Object)
	edited.SetFinalizers(without(edited.GetFinalizers(), unwanted))
	if err := patch(ctx, c, fmt.Sprintf("removing finalizers %v from", unwanted), judged, edited, reason); err != nil {
		return err
	}
	judged.SetFinalizers(edited.GetFinalizers())
	judged.SetResourceVersion(edited.GetResourceVersion())
	return nil
}

// ArchivedFinalizers removes finalizers from the copy of an object that a restore is about to create.
// It writes nothing to the cluster, so it needs no precondition.
func ArchivedFinalizers(item *unstructured.Unstructured, stale []string) {
	item.SetFinalizers(without(item.GetFinalizers(), stale))
}

// ArchivedVolumePolicy sets the reclaim policy on the copy of a volume that a backup is about to store.
// It writes nothing to the cluster, so it needs no precondition.
func ArchivedVolumePolicy(item *unstructured.Unstructured, policy corev1.PersistentVolumeReclaimPolicy) error {
	return unstructured.SetNestedField(item.Object, string(policy), "spec", "persistentVolumeReclaimPolicy")
}

func without(finalizers, unwanted []string) []string {
	var kept []string
	for _, finalizer := range finalizers {
		if !slices.Contains(unwanted, finalizer) {
			kept = append(kept, finalizer)
		}
	}
	return kept
}

func notReplaced(judged client.Object) client.Preconditions {
	return client.Preconditions{UID: new(judged.GetUID())}
}

func unchanged(judged client.Object) client.Preconditions {
	return client.Preconditions{UID: new(judged.GetUID()), ResourceVersion: new(judged.GetResourceVersion())}
}

func deleteObject(ctx context.Context, c client.Writer, kind string, judged client.Object, preconditions client.Preconditions, reason string) error {
	return write("deleting "+kind, judged, reason, func() error {
		// A copy, since the client may decode its answer into the object, which may be a cache's.
		return c.Delete(ctx, judged.DeepCopyObject().(client.Object), preconditions)
	})
}

// patch sends the resourceVersion, which no other object of that name can have.
func patch(ctx context.Context, c client.Writer, doing string, judged, edited client.Object, reason string) error {
	return write(doing, judged, reason, func() error {
		return c.Patch(ctx, edited, client.MergeFromWithOptions(judged, client.MergeFromWithOptimisticLock{}))
	})
}

func write(doing string, judged client.Object, reason string, call func() error) error {
	err := ErrNotJudged
	if reason != "" && judged.GetUID() != "" && judged.GetResourceVersion() != "" {
		err = call()
	}
	if err != nil {
		return fmt.Errorf("%s %s (%s): %w", doing, kube.Name(judged), reason, err)
	}
	return nil
}
