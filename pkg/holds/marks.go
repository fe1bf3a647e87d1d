// Package holds keeps a snapshot in storage for as long as a backup or a live
// VolumeSnapshot needs it, and no longer.
//
// Contents are not reference-counted: deleting any one with policy Delete destroys
// the storage under all that share its handle. So Decide judges them together, and
// the Ledger makes every write conditional on the state that was judged.
// docs/holds.md has the protocol.
//
//	marks.go, content.go                   what is stored on a content
//	decide.go, cutdecision.go, trust.go    the pure decisions
//	hold.go, anchor.go, pair.go            starting to need a snapshot
//	securecut.go                           keeping a new hold, whatever the snapshot controller does
//	release.go, survey.go, settle.go       ceasing to, and what follows
//	cuts.go, sourceclaim.go, spare.go      removing what a backup or a drill left behind
//	index.go, watch.go, find.go            reading only the contents that matter
//	group*.go                              the same for a group, which its members need
//	inventory.go, releaseplan.go           the same facts as a person lists and releases them
package holds

import (
	"slices"
	"strconv"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// Content is the half of a pair that names storage.
type Content = snapshotv1.VolumeSnapshotContent

// Snapshot is the half of a pair that is in a namespace.
type Snapshot = snapshotv1.VolumeSnapshot

// The deletion policies.
const (
	Delete = snapshotv1.VolumeSnapshotContentDelete
	Retain = snapshotv1.VolumeSnapshotContentRetain
)

// The values of the Tracked label. Marks with another are left alone.
const (
	marksVersion = "1"
	// memberMarksVersion keeps release 5f758f9 away from a group's member, which it would ask the driver to delete by itself.
	memberMarksVersion = "2"
)

func marksAreReadable(content *Content) bool {
	version := content.Labels[keys.Tracked]
	return version == marksVersion || version == memberMarksVersion
}

// noteMembership says on a tracked content which group its snapshot is in.
func noteMembership(content *Content, group string) {
	if group == "" {
		return
	}
	annotate(content, groupHandleKey, group)
	if marksAreReadable(content) {
		content.Labels[keys.Tracked] = memberMarksVersion
	}
}

// Role is what Holdfast made a content for.
type Role string

// The roles.
const (
	// RoleUser is a content that Holdfast did not make.
	RoleUser Role = ""
	// RoleCut is the snapshot that a backup made of a claim.
	RoleCut Role = "cut"
	// RoleRestored is a user's snapshot that came back.
	RoleRestored Role = "restored"
	// RoleWorking provisions one restored claim.
	RoleWorking Role = "working"
	// RoleAnchor carries a hold where the recorded content does not exist, or may be deleted. It never binds.
	RoleAnchor Role = "anchor"
)

// Handle identifies a snapshot in storage.
type Handle struct {
	Driver string `json:"driver"`
	ID     string `json:"handle"`
	// IsGroup says that it identifies a group of snapshots.
	IsGroup bool `json:"isGroup,omitempty"`
}

// Hold is one backup's need for a snapshot.
type Hold struct {
	ID string `json:"id"`
	// Backup is namespace/name, which tells the Backup from another that claims the same id.
	Backup string `json:"backup"`
}

// HandleOf returns a content's handle. Its ID is empty until the snapshot is cut.
func HandleOf(content *Content) Handle {
	handle := Handle{Driver: content.Spec.Driver, IsGroup: content.Kind == groups.ContentKind.Kind}
	if id := content.Spec.Source.SnapshotHandle; id != nil {
		handle.ID = *id
	} else if statusHasHandle(content) {
		handle.ID = *content.Status.SnapshotHandle
	}
	return handle
}

func statusHasHandle(content *Content) bool {
	return content.Status != nil && content.Status.SnapshotHandle != nil
}

// Tracked reports whether a content has Holdfast's marks.
func Tracked(content *Content) bool {
	_, tracked := content.Labels[keys.Tracked]
	return tracked
}

// RoleOf returns what Holdfast made a content for.
func RoleOf(content *Content) Role { return Role(content.Annotations[keys.Role]) }

// NotedPolicy returns the policy that a content has when nothing holds it. A note that does not say Delete means Retain.
func NotedPolicy(content *Content) snapshotv1.DeletionPolicy {
	if !Tracked(content) {
		return content.Spec.DeletionPolicy
	}
	if content.Annotations[keys.NotedPolicy] == string(Delete) || marksWereErased(content) {
		return Delete
	}
	return Retain
}

// On returns the holds on a content, by id.
func On(content *Content) []Hold {
	var holds []Hold
	for key, backup := range content.Annotations {
		if id, isHold := strings.CutPrefix(key, keys.HoldPrefix); isHold {
			holds = append(holds, Hold{ID: id, Backup: backup})
		}
	}
	if id := contentWasCutFor(content); marksWereErased(content) && !hasHold(content, id) {
		holds = append(holds, namelessHold(id))
	}
	slices.SortFunc(holds, func(a, b Hold) int { return strings.Compare(a.ID, b.ID) })
	return holds
}

// marksWereErased reports whether a cut that was held has lost its annotations. The snapshot controller and the
// driver's sidecar write them all back from their caches. The label and the name survive, so it still counts as held.
func marksWereErased(content *Content) bool {
	// With its role still there, it was a person who took the note off.
	erased := !metav1.HasAnnotation(content.ObjectMeta, keys.NotedPolicy) && RoleOf(content) == RoleUser
	return erased && marksAreReadable(content) && contentWasCutFor(content) != ""
}

// namelessHold stands for a hold whose annotation was erased. People see its id in place of its Backup's name.
func namelessHold(id string) Hold { return Hold{ID: id, Backup: id} }

func repairErasedMarks(content *Content) {
	if marksWereErased(content) {
		markAsCut(content)
	}
}

func markAsCut(content *Content) {
	annotate(content, keys.Role, string(RoleCut))
	annotate(content, keys.NotedPolicy, string(Delete))
}

// hasHold goes by the annotation alone.
func hasHold(content *Content, id string) bool {
	return metav1.HasAnnotation(content.ObjectMeta, keys.HoldPrefix+id)
}

func annotate(content *Content, key, value string) {
	metav1.SetMetaDataAnnotation(&content.ObjectMeta, key, value)
}

// trackAndRetain notes a content's policy and makes it Retain. It always changes the content.
func trackAndRetain(content *Content) {
	if !Tracked(content) {
		annotate(content, keys.NotedPolicy, string(content.Spec.DeletionPolicy))
		metav1.SetMetaDataLabel(&content.ObjectMeta, keys.Tracked, marksVersion)
	}
	noteMembership(content, GroupOf(content))
	content.Spec.DeletionPolicy = Retain
	raiseRevision(content)
}

func raiseRevision(content *Content) {
	revision, _ := strconv.Atoi(content.Annotations[keys.Revision])
	annotate(content, keys.Revision, strconv.Itoa(revision+1))
}

// OnlyRevised reports whether two versions of a content are the same to any verdict.
func OnlyRevised(was, is *Content) bool {
	revised := was.DeepCopy()
	raiseRevision(revised)
	revised.ResourceVersion, revised.ManagedFields = is.ResourceVersion, is.ManagedFields
	return equality.Semantic.DeepEqual(revised, is)
}

func unmark(content *Content) {
	if contentWasCutFor(content) != "" {
		// With no mark at all, it would look like a cut that its backup never recorded.
		annotate(content, keys.Kept, "true")
	}
	delete(content.Labels, keys.Tracked)
	for _, key := range []string{keys.Role, keys.NotedPolicy, keys.Revision, keys.Claim, keys.Origin, keys.ClaimSeen, keys.Volume, keys.Withdrawn} {
		delete(content.Annotations, key)
	}
}
