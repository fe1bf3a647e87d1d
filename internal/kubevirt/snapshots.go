package kubevirt

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

// KubeVirt takes a VirtualMachineSnapshot that has no status, and an object cannot be created with one. So a restored one is
// created with a deadline that has passed already, which KubeVirt fails without touching the VM. Once its VolumeSnapshots are
// ready it gets its old status, which names its old content. KubeVirt applies no deadline to a snapshot that has succeeded.
const passedDeadline = "1ns"

// ContentName returns the content that a VirtualMachineSnapshot's status names, or "".
func ContentName(snapshot *unstructured.Unstructured) string {
	return text(snapshot, "status", "virtualMachineSnapshotContentName")
}

// VolumeSnapshots returns the names of those that a content stands for.
func VolumeSnapshots(content *unstructured.Unstructured) []string {
	var names []string
	for _, volume := range volumeBackups(content) {
		if name := text(volume, "volumeSnapshotName"); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// volumeBackups share their fields with the content.
func volumeBackups(content *unstructured.Unstructured) []*unstructured.Unstructured {
	field, _, _ := unstructured.NestedFieldNoCopy(content.Object, "spec", "volumeBackups")
	list, _ := field.([]any)
	var volumes []*unstructured.Unstructured
	for _, volume := range list {
		if fields, isObject := volume.(map[string]any); isObject {
			volumes = append(volumes, &unstructured.Unstructured{Object: fields})
		}
	}
	return volumes
}

// OmitContent decides on a VirtualMachineSnapshotContent. missing are those of its VolumeSnapshots that the target namespace lacks.
// Its VirtualMachineSnapshot, if it has one, is what the user is told of.
func OmitContent(archived *unstructured.Unstructured, missing []string) Omission {
	switch {
	case text(archived, "status", "creationTime") == "":
		return Omission{Reason: "it had not been taken at the backup"}
	case len(missing) > 0:
		return Omission{Reason: "KubeVirt would take VolumeSnapshot " + strings.Join(missing, ", ") + " anew"}
	}
	return Omission{}
}

// FixContent points the copies of the VM and of its claims at the namespace that a content is restored into.
func FixContent(item *unstructured.Unstructured, namespace string) {
	move := func(object *unstructured.Unstructured, path ...string) {
		if text(object, path...) != "" {
			_ = unstructured.SetNestedField(object.Object, namespace, path...) // It was just read there.
		}
	}
	move(item, "spec", "source", "virtualMachine", "metadata", "namespace")
	for _, volume := range volumeBackups(item) {
		move(volume, "persistentVolumeClaim", "metadata", "namespace")
	}
}

// SnapshotFacts is a VirtualMachineSnapshot in a backup, and what the target namespace has of it.
type SnapshotFacts struct {
	Archived *unstructured.Unstructured
	// Live has its name, and Content that of its content. Either can be nil.
	Live, Content *unstructured.Unstructured
	// Missing are those of Content's VolumeSnapshots that do not exist.
	Missing []string
}

// SnapshotPlan is what a restore does for a VirtualMachineSnapshot.
type SnapshotPlan struct {
	Omission
	// Failure says that the omission fails the restore.
	Failure bool
	// NeedsStatus says that the snapshot of that name is to get the archived one's status.
	NeedsStatus bool
}

// PlanSnapshot never lets a name stand for another moment than it did.
func PlanSnapshot(f SnapshotFacts) SnapshotPlan {
	missed := func(reason string) SnapshotPlan {
		return SnapshotPlan{Omission: Omission{Reason: reason, Missed: true}}
	}
	content := ContentName(f.Archived)
	switch {
	case f.Live != nil && (f.Live.GetUID() == f.Archived.GetUID() || content != "" && ContentName(f.Live) == content):
		return SnapshotPlan{Omission: Omission{Reason: "it exists already"}}
	case content == "" || text(f.Archived, "status", "phase") != "Succeeded":
		return missed("it had not succeeded at the backup, and KubeVirt would take it now under the old name")
	case f.Content == nil:
		return missed("its VirtualMachineSnapshotContent " + content + " did not come back. That needs virtualmachinesnapshotcontents and all its VolumeSnapshots, in the backup and in the restore")
	case len(f.Missing) > 0:
		return missed("its VolumeSnapshot " + strings.Join(f.Missing, ", ") + " did not come back")
	case f.Live == nil:
		return SnapshotPlan{NeedsStatus: true}
	case AwaitsStatus(f.Live):
		return SnapshotPlan{Omission: Omission{Reason: "an earlier restore has created it"}, NeedsStatus: true}
	}
	return SnapshotPlan{Omission: Omission{Reason: NameTaken}, Failure: true}
}

// NameTaken is the cause of a failure.
const NameTaken = "another one has that name, and is of another moment. Stop whatever makes it, delete it, and restore again"

// Disarm keeps KubeVirt from taking a VirtualMachineSnapshot that is about to be created.
func Disarm(item *unstructured.Unstructured) error {
	// Velero would write the status before the content is ready, and an older KubeVirt then fails the snapshot and deletes its content.
	kube.Annotate(item, "velero.io/restore-status", "false")
	return unstructured.SetNestedField(item.Object, passedDeadline, "spec", "failureDeadline")
}

// AwaitsStatus reports whether a live VirtualMachineSnapshot was disarmed, and has not got its status yet.
func AwaitsStatus(live *unstructured.Unstructured) bool {
	return text(live, "spec", "failureDeadline") == passedDeadline && ContentName(live) == ""
}

// RestoredStatus returns the merge patches for the status of a VirtualMachineSnapshot and of its content, for when their VolumeSnapshots are ready.
func RestoredStatus(archived *unstructured.Unstructured) (ofSnapshot, ofContent map[string]any) {
	ofContent = map[string]any{"creationTime": text(archived, "status", "creationTime"), "readyToUse": true, "error": nil}
	ofSnapshot, _, _ = unstructured.NestedMap(archived.Object, "status")
	if ofSnapshot == nil {
		ofSnapshot = map[string]any{}
	}
	ofSnapshot["readyToUse"], ofSnapshot["error"] = true, nil
	// KubeVirt refuses to roll back a VM whose UID is another. It fills in the restored VM's.
	delete(ofSnapshot, "sourceUID")
	return ofSnapshot, ofContent
}

func text(object *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, path...)
	return value
}
