package owners

import (
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"github.com/vmware-tanzu/velero/pkg/label"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Restores are those whose objects may be relinked: the running one, and the earlier ones of the same recovery.
type Restores []velerov1.Restore

// Made reports whether a live object is the one that was restored under its name, and no namesake.
// The label alone does not show that: Velero also puts it on an object that it only updates.
func (r Restores) Made(restored Object, live metav1.Object) bool {
	if restored.UID != "" {
		return live.GetUID() == restored.UID
	}
	return slices.ContainsFunc(r, func(restore velerov1.Restore) bool {
		labelled := live.GetLabels()[velerov1.RestoreNameLabel] == label.GetValidName(restore.Name)
		return (labelled || restored.Unlabelled) && !live.GetCreationTimestamp().Time.Before(restore.CreationTimestamp.Time)
	})
}

// facts is a Link in the live cluster. The owners must have been read after the child.
type facts struct {
	Link
	restores Restores
	// child, and each of owners, is nil if nothing has its name.
	child  *metav1.PartialObjectMetadata
	owners []*metav1.PartialObjectMetadata
	// tether is a reference to a Namespace, which outlives the child.
	tether metav1.OwnerReference
}

// step is what to do next for a Link.
type step struct {
	// write is the reason to give the child these references, or "". After a write, it is decided again.
	write      string
	references []metav1.OwnerReference
	// ownerless is why the child does not get its owners, or "".
	ownerless string
}

// decide attaches a child in two writes. No write can depend on another object, and if the owner were deleted or replaced
// between its read and a single write, the garbage collector would delete the child. So the first write adds the tether
// too, which keeps the child whatever happens to its owners. The second takes it off, once they were seen alive after the first.
func decide(f facts) step {
	if f.child == nil || f.child.DeletionTimestamp != nil {
		return step{ownerless: "it was not made, or has been deleted since"}
	}
	current := f.child.OwnerReferences
	tethered := slices.ContainsFunc(current, f.isTether)
	others := slices.DeleteFunc(slices.Clone(current), func(ref metav1.OwnerReference) bool { return f.isTether(ref) || f.namesAnOwner(ref) })
	obstacle := f.obstacle(others)
	switch {
	case !tethered && f.childHasItsOwners():
		return step{}
	case obstacle != "" && tethered:
		return step{write: obstacle, references: others, ownerless: obstacle}
	case obstacle != "":
		return step{ownerless: obstacle}
	case f.childHasItsOwners():
		return step{write: "its owners are still there, so the Namespace need not be one", references: slices.DeleteFunc(slices.Clone(current), f.isTether)}
	}
	return step{write: "it had these owners in the backup", references: slices.Concat(f.references(), others, []metav1.OwnerReference{f.tether})}
}

// obstacle says why the child must not get its owners, or returns "". others are its references to anything else.
func (f facts) obstacle(others []metav1.OwnerReference) string {
	if !f.restores.Made(f.Child, f.child) {
		return "this restore did not make it"
	}
	for _, ref := range others {
		if ptr.Deref(ref.Controller, false) {
			return ref.Kind + " " + ref.Name + " controls it now"
		}
	}
	for i, owner := range f.Owners {
		switch live := f.owners[i]; {
		case live == nil:
			return owner.String() + " was not made, or has been deleted since"
		case live.DeletionTimestamp != nil:
			return owner.String() + " is being deleted"
		case !f.restores.Made(owner.Object, live):
			return "this restore did not make the " + owner.String() + " that exists now"
		}
	}
	return ""
}

func (f facts) isTether(ref metav1.OwnerReference) bool { return ref.UID == f.tether.UID }

func (f facts) namesAnOwner(ref metav1.OwnerReference) bool {
	return slices.ContainsFunc(f.Owners, func(owner Owner) bool {
		return owner.Name == ref.Name && owner.groupKind() == GroupKind(ref.APIVersion, ref.Kind)
	})
}

// childHasItsOwners is also true if an operator has adopted the child by itself.
func (f facts) childHasItsOwners() bool {
	return !slices.ContainsFunc(f.owners, func(live *metav1.PartialObjectMetadata) bool {
		return live == nil || !slices.ContainsFunc(f.child.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == live.UID })
	})
}

// references are made from the live owners, at the version in which they could be read, so the garbage collector finds them too.
func (f facts) references() []metav1.OwnerReference {
	var references []metav1.OwnerReference
	for i, live := range f.owners {
		references = append(references, metav1.OwnerReference{
			APIVersion: live.APIVersion, Kind: live.Kind, Name: live.Name, UID: live.UID,
			Controller: f.Owners[i].Controller, BlockOwnerDeletion: f.Owners[i].BlockOwnerDeletion,
		})
	}
	return references
}
