package kubevirt

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The kinds that a restore treats specially.
var (
	InstanceKind = schema.GroupKind{Group: Group, Kind: "VirtualMachineInstance"}
	SnapshotKind = schema.GroupKind{Group: "snapshot." + Group, Kind: "VirtualMachineSnapshot"}
	ContentKind  = schema.GroupKind{Group: "snapshot." + Group, Kind: "VirtualMachineSnapshotContent"}
	RestoreKind  = schema.GroupKind{Group: "snapshot." + Group, Kind: "VirtualMachineRestore"}

	cloneKind     = schema.GroupKind{Group: "clone." + Group, Kind: "VirtualMachineClone"}
	migrationKind = schema.GroupKind{Group: Group, Kind: "VirtualMachineInstanceMigration"}
	podKind       = schema.GroupKind{Kind: "Pod"}
)

// Resources, as Velero names them.
const (
	InstancesResource = "virtualmachineinstances." + Group
	SnapshotsResource = "virtualmachinesnapshots.snapshot." + Group
	RestoresResource  = "virtualmachinerestores.snapshot." + Group
	ClonesResource    = "virtualmachineclones.clone." + Group
)

// Omission says why an object is not restored. Its zero value lets the object come back.
type Omission struct {
	Reason string
	// Missed says that the user is left without something, and must be told.
	Missed bool
}

// Omit decides on the objects that KubeVirt makes again by itself, and on requests. Only its status says that a
// request has been carried out, and a restore drops that.
func Omit(archived *unstructured.Unstructured) Omission {
	switch archived.GroupVersionKind().GroupKind() {
	case podKind:
		if IsMachinePod(archived) {
			return Omission{Reason: "KubeVirt makes a new one for its VM, and this one would keep the disks"}
		}
	case InstanceKind:
		if owner := metav1.GetControllerOfNoCopy(archived); owner != nil {
			return Omission{Reason: owner.Kind + " " + owner.Name + " starts a new one"}
		}
	case migrationKind:
		return Omission{Reason: "KubeVirt would migrate the restored VM"}
	case RestoreKind:
		if complete, _, _ := unstructured.NestedBool(archived.Object, "status", "complete"); complete {
			return Omission{Reason: "KubeVirt would roll the restored VM back again"}
		}
		return Omission{Reason: "it had not finished at the backup, so its VM may have the disks from before it. To roll the VM back, create it again", Missed: true}
	case cloneKind:
		if phase, _, _ := unstructured.NestedString(archived.Object, "status", "phase"); phase == "Succeeded" {
			return Omission{Reason: "KubeVirt would clone the restored VM again"}
		}
		return Omission{Reason: "it had not finished at the backup. To clone the restored VM, create it again", Missed: true}
	}
	return Omission{}
}

// reservedLabels say where an instance runs. KubeVirt refuses a new one that has any.
var reservedLabels = []string{"created-by", "migrationJobUID", "nodeName", "migrationTargetNodeName", "schedulable", "install-strategy"}

// FixInstance readies a VirtualMachineInstance that has no VM to start it.
func FixInstance(item metav1.Object) {
	labels := item.GetLabels()
	for _, name := range reservedLabels {
		delete(labels, Group+"/"+name)
	}
	item.SetLabels(labels)
}
