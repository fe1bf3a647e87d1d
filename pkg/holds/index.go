package holds

import (
	"context"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// outline is the little that is kept of each content in a cluster: enough to say which to read, and never what to do.
type outline struct {
	name, version string
	handle        Handle
	snapshot      types.NamespacedName
	role          Role
	holds         []Hold

	tracked, terminating, isMember bool
	// atRest says that a backup holds it, and that no verdict has a step for it, unless it is a stranded member.
	atRest bool
	// looseCut is the whole content of a cut that no backup holds, and that Settle does not see to.
	looseCut *Content
}

func outlineOf(content *Content) *outline {
	o := &outline{
		name: content.Name, version: content.ResourceVersion, handle: HandleOf(content), role: RoleOf(content), holds: On(content),
		snapshot: snapshotNamedBy(content), tracked: Tracked(content), terminating: content.DeletionTimestamp != nil,
	}
	o.isMember = GroupOf(content) != ""
	// A working pair is removed once its claim is bound, held or not.
	o.atRest = len(o.holds) > 0 && content.Spec.DeletionPolicy == Retain && !o.terminating && o.role != RoleWorking
	isKept := metav1.HasAnnotation(content.ObjectMeta, keys.Kept)
	if contentWasCutFor(content) != "" && len(o.holds) == 0 && (o.terminating || !o.tracked && !isKept) {
		o.looseCut = content.DeepCopy()
	}
	return o
}

func (o *outline) heldUnder(id string) bool {
	return slices.ContainsFunc(o.holds, func(hold Hold) bool { return hold.ID == id })
}

// index has the outline of every content that the cluster had at one resourceVersion.
type index struct {
	version  uint64
	byName   map[string]*outline
	byHandle map[Handle][]*outline
}

// listIndex reads all contents. Its version is 0 in a cluster without the CRD.
func listIndex(ctx context.Context, c client.Reader) (*index, error) {
	listed := &index{byName: map[string]*outline{}, byHandle: map[Handle][]*outline{}}
	version, err := eachContent(ctx, c, listed.put)
	listed.version = versionOf(version)
	return listed, err
}

// versionOf relies on Kubernetes' promise that the resourceVersions of one kind are numbers that grow. It is 0 for any other text.
func versionOf(resourceVersion string) uint64 {
	version, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return version
}

func (x *index) put(content *Content) {
	x.remove(content.Name)
	o := outlineOf(content)
	x.byName[o.name] = o
	if o.handle.ID != "" {
		x.byHandle[o.handle] = append(x.byHandle[o.handle], o)
	}
}

func (x *index) remove(name string) {
	gone := x.byName[name]
	if gone == nil {
		return
	}
	delete(x.byName, name)
	x.byHandle[gone.handle] = slices.DeleteFunc(x.byHandle[gone.handle], func(other *outline) bool { return other == gone })
	if len(x.byHandle[gone.handle]) == 0 {
		delete(x.byHandle, gone.handle)
	}
}

// shows reports whether a handle has just the contents that were judged, each of them the same by some measure.
func (x *index) shows(standing Standing, same func(*outline, Entry) bool) bool {
	return len(x.byHandle[standing.Handle]) == len(standing.Entries) && !slices.ContainsFunc(standing.Entries, func(entry Entry) bool {
		known := x.byName[entry.Name]
		return known == nil || !same(known, entry)
	})
}

func sameVersion(known *outline, entry Entry) bool {
	return known.version == entry.Content.ResourceVersion
}
