// Package uninstall removes what Holdfast wrote into a cluster while it ran: its marks on other objects, its Leases and
// its ConfigMaps. It destroys no volume and no snapshot, and changes no policy. So it refuses while a mark still stands for one.
package uninstall

import (
	"maps"
	"slices"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-dev/holdfast/internal/controller/lease"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// Action is what uninstalling does about one object.
type Action string

// The actions. An object that has nothing of Holdfast's has none.
const (
	// Unmark takes Holdfast's labels and annotations off.
	Unmark Action = "unmark"
	// Delete is for Holdfast's own Leases and ConfigMaps.
	Delete Action = "delete"
	// Keep leaves an object as it is, for a reason that the person is told.
	Keep Action = "keep"
	// Block stops the whole uninstall before it changes anything.
	Block Action = "block"
)

// Verdict is the decision on one object.
type Verdict struct {
	Action Action `json:"action"`
	// Marks are the keys that Unmark takes off.
	Marks  []string `json:"marks,omitempty"`
	Reason string   `json:"reason,omitempty"`
}

// facts are what a decision needs.
type facts struct {
	object             *metav1.PartialObjectMetadata
	inVelerosNamespace bool
	// volume is the whole object, if it is a PersistentVolume with the trash's marks.
	volume *corev1.PersistentVolume
	// renewed says that the object is a Lease, and that its holder was seen to renew it.
	renewed bool
}

var leaseKind = schema.GroupKind{Group: coordinationv1.GroupName, Kind: "Lease"}

// settings are the keys that only people write. They belong to their manifests, and do nothing without Holdfast.
var settings = []string{
	keys.Mode, keys.DisabledResources, keys.IgnoreFields, keys.Patch, keys.AllowEmpty, keys.DeleteAfter, keys.Keep, keys.MaxAge,
	keys.SnapshotsNeedVolume, keys.SnapshotsBlockVolume, keys.SnapshotsPerVolume, keys.RestoreSize,
	keys.SnapshotsTakenWhenReady, keys.SnapshotsNodeLocal, keys.SnapshotsNotAtomic, keys.SnapshotsNotRestorable,
}

func decide(f facts) Verdict {
	marks := marksOn(f.object)
	switch {
	case f.object.GroupVersionKind().Group == velerov1.SchemeGroupVersion.Group:
		// A backup cannot be restored without its annotations. They go when it expires, and its Restores with it.
		return Verdict{}
	case f.isOwnLease() && f.renewed:
		return Verdict{Action: Block, Reason: "a controller or a drill is running. Remove the controller, and let the drill end"}
	case f.isOwnLease(), f.isOwnConfigMap():
		return Verdict{Action: Delete, Reason: f.whatItIs()}
	case len(marks) == 0, f.isPluginsConfigMap():
		return Verdict{}
	}
	if why := f.whyItBlocks(); why != "" {
		return Verdict{Action: Block, Reason: why}
	}
	if why := f.whyMarksStay(); why != "" {
		return Verdict{Action: Keep, Reason: why}
	}
	if f.volume != nil && trash.InTrash(f.volume) {
		return Verdict{Action: Unmark, Marks: marks, Reason: "it stays Retain, with its data"}
	}
	return Verdict{Action: Unmark, Marks: marks}
}

// marksOn returns the keys of an object's labels and annotations that Holdfast's programs write.
func marksOn(object *metav1.PartialObjectMetadata) []string {
	all := slices.Concat(slices.Collect(maps.Keys(object.Labels)), slices.Collect(maps.Keys(object.Annotations)))
	slices.Sort(all)
	// Without Holdfast's own state beside them, these were written by kube-volume-cleaner itself.
	tracked := metav1.HasAnnotation(object.ObjectMeta, keys.Retention)
	return slices.DeleteFunc(slices.Compact(all), func(key string) bool {
		switch key {
		case keys.CleanerSet, keys.CleanerDeadline, keys.CleanerController:
			return !tracked
		case keys.Trash:
			// holdfast protect writes it on a Namespace. On a StorageClass, a person did.
			return object.Kind != kube.NamespaceKind.Kind
		}
		return !strings.HasPrefix(key, keys.Prefix) || slices.Contains(settings, key)
	})
}

func (f facts) is(kind schema.GroupKind) bool { return f.object.GroupVersionKind().GroupKind() == kind }

func (f facts) has(anyOf ...string) bool {
	return slices.ContainsFunc(anyOf, func(key string) bool {
		return metav1.HasLabel(f.object.ObjectMeta, key) || metav1.HasAnnotation(f.object.ObjectMeta, key)
	})
}

func (f facts) isOwnLease() bool {
	return f.inVelerosNamespace && f.is(leaseKind) && (lease.IsName(f.object.Name) || f.has(keys.Drill))
}

func (f facts) isOwnConfigMap() bool {
	return f.inVelerosNamespace && f.is(kube.ConfigMapKind) && f.has(keys.DrillResults, keys.Drill, keys.RecoveryOf)
}

// isPluginsConfigMap is true of the plugin's settings, which a person labelled with the name of a Velero action.
func (f facts) isPluginsConfigMap() bool {
	return f.inVelerosNamespace && f.is(kube.ConfigMapKind) && f.has("velero.io/plugin-config")
}

func (f facts) whatItIs() string {
	switch {
	case f.has(keys.DrillResults):
		return "the results of past drills, which holdfast report shows"
	case f.has(keys.Drill, keys.RecoveryOf):
		return "a drill or a recovery left it"
	}
	return "the controller left it"
}

// whyItBlocks believes only objects outside namespaces, which a tenant cannot write.
func (f facts) whyItBlocks() string {
	isHold := func(key string) bool { return strings.HasPrefix(key, keys.HoldPrefix) }
	going := f.object.DeletionTimestamp != nil
	switch {
	case f.object.Namespace != "":
		return ""
	case slices.ContainsFunc(marksOn(f.object), isHold):
		return "a backup holds its snapshot. Delete that backup, or let it expire: holdfast snapshots list names it"
	case f.has(keys.Tracked) && !going:
		return "it does not have its own deletion policy back. Run: holdfast snapshots release --destroy"
	case f.has(keys.Swap, keys.Recovering) && !going:
		return "a recovery or a rollback has not ended. Run it again"
	case f.is(kube.NamespaceKind) && f.has(keys.Drill) && !going:
		return "it is a drill's scratch namespace. If that drill was killed, run another, which removes it"
	case f.is(kube.NamespaceKind) && f.has(keys.Probe, keys.RecoveryOf) && !going:
		return "it is the scratch namespace of a probe or a recovery. If that has ended, delete it"
	case f.volume != nil:
		return whyVolumeBlocks(f.volume)
	}
	return ""
}

// whyVolumeBlocks is "" if the volume's policy is the one that it is to keep.
func whyVolumeBlocks(volume *corev1.PersistentVolume) string {
	marks, err := trash.Read(volume)
	unmanaged, _ := overrides.Unmanaged(volume.Annotations)
	switch {
	case err != nil:
		return err.Error()
	case marks == nil:
		return ""
	case len(marks.Holds) > 0:
		return "a backup holds it. Delete that backup, or let it expire, and run: holdfast trash uninstall"
	case unmanaged, marks.Kept && trash.InTrash(volume), isBeingEmptied(volume):
		return ""
	}
	return "it is under the trash's protection, and its disk would never be freed. Run: holdfast trash uninstall"
}

func isBeingEmptied(volume *corev1.PersistentVolume) bool {
	marks, err := trash.Current(volume)
	return err == nil && !marks.Emptied.IsZero()
}

func (f facts) whyMarksStay() string {
	switch {
	case f.object.DeletionTimestamp != nil, f.volume != nil && isBeingEmptied(f.volume):
		return "it is being deleted"
	case f.object.Namespace == "" && f.has(keys.Kept):
		return "somebody kept this snapshot past its backup. Without the mark, a later install would destroy it as a leftover"
	case f.has(keys.CopyOf, keys.CutFor):
		return "it is a temporary copy. Delete it when nothing uses it"
	}
	return ""
}
