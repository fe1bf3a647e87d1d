package holds

import (
	"cmp"
	"slices"
	"strings"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// State is a handle's standing in one word.
type State string

// The states, in the order in which they apply.
const (
	// StateOrphaned is held by a backup that has no Backup object here.
	StateOrphaned State = "orphaned"
	StateHeld     State = "held"
	StateBound    State = "bound"
	StateDeleting State = "deleting"
	StateDangling State = "dangling"
)

// Item is one snapshot in storage, as people know it.
type Item struct {
	Handle
	// Namespace and Name are those of its VolumeSnapshot, or of the claim that a backup cut.
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	OfClaim   bool      `json:"ofClaim"`
	Bytes     int64     `json:"bytes"`
	Created   time.Time `json:"created,omitzero"`
	State     State     `json:"state"`
	// Policy is what becomes of it when nothing needs it any more.
	Policy snapshotv1.DeletionPolicy `json:"policy"`
	// BoundTo has the namespace/name of each VolumeSnapshot on it.
	BoundTo  []string   `json:"boundTo"`
	Holds    []HoldInfo `json:"holds"`
	Contents []string   `json:"contents"`
	// Group is the handle of the group that it is a member of, and Members has a group's handles.
	Group   string   `json:"group,omitempty"`
	Members []string `json:"members,omitempty"`
}

// HoldInfo is a hold, and whether its backup is known here.
type HoldInfo struct {
	Hold
	Missing bool `json:"missing"`
}

// Item describes a handle.
func (s Standing) Item(backups Backups) Item {
	// The content that says most: a live snapshot's before a dangling one's, then an anchor, and last one that has lost its annotations.
	first := slices.MinFunc(s.Entries, func(a, b Entry) int {
		return cmp.Or(cmp.Compare(displayRank(a), displayRank(b)), a.Content.CreationTimestamp.Compare(b.Content.CreationTimestamp.Time))
	})
	namespace, claim := origin(first.Content)
	item := Item{
		Handle: s.Handle, Namespace: namespace, Name: first.Content.Spec.VolumeSnapshotRef.Name,
		State: StateDangling, Policy: Delete, BoundTo: []string{}, Holds: []HoldInfo{}, Group: s.Group(),
	}
	if claim != "" {
		item.Name, item.OfClaim = claim, true
	}
	for _, member := range s.MemberHandles() {
		item.Members = append(item.Members, member.ID)
	}
	for _, entry := range s.Entries {
		item.Contents = append(item.Contents, entry.Name)
		if notedRetain(entry.Member) {
			item.Policy = Retain
		}
		storage := Describe(entry.Content, "")
		if item.Created.IsZero() || !storage.Created.IsZero() && storage.Created.Before(item.Created) {
			item.Bytes, item.Created = max(item.Bytes, storage.Bytes), storage.Created
		}
		if entry.Snapshot != nil {
			item.BoundTo, item.State = append(item.BoundTo, kube.Name(entry.Snapshot)), StateBound
		} else if destroying(entry.Member) && item.State == StateDangling {
			item.State = StateDeleting
		}
	}
	for _, hold := range s.Holds() {
		item.Holds = append(item.Holds, HoldInfo{Hold: hold, Missing: backups[hold.ID] == nil})
		item.State = StateHeld
	}
	if slices.ContainsFunc(item.Holds, func(hold HoldInfo) bool { return hold.Missing }) {
		item.State = StateOrphaned
	}
	item.addMembers(s.Members, backups)
	return item
}

// addMembers gives a group the size of its members. One that a backup cut has no name of its own, so it gets their claims'.
func (item *Item) addMembers(members []Standing, backups Backups) {
	var claims []string
	namespace := item.Namespace
	for _, standing := range members {
		member := standing.Item(backups)
		item.Bytes += member.Bytes
		if member.OfClaim {
			claims, namespace = append(claims, member.Name), member.Namespace
		}
	}
	if len(claims) > 0 && len(claims) == len(members) {
		slices.Sort(claims)
		item.Namespace, item.Name, item.OfClaim = namespace, strings.Join(claims, "+"), true
	}
}

func displayRank(entry Entry) int {
	switch {
	case marksWereErased(entry.Content):
		return 3
	case entry.Role == RoleAnchor:
		return 2
	case entry.Snapshot == nil:
		return 1
	}
	return 0
}

// In reports whether any content of the handle, or of a group's member, was for a namespace. Every handle is in "".
func (s Standing) In(namespace string) bool {
	return namespace == "" || slices.ContainsFunc(s.Entries, func(e Entry) bool {
		from, _ := origin(e.Content)
		return from == namespace
	}) || slices.ContainsFunc(s.Members, func(member Standing) bool { return member.In(namespace) })
}

// origin returns the namespace that a content was made for, and the claim there if it was made for one.
func origin(content *Content) (namespace, claim string) {
	if namespace, claim, noted := strings.Cut(content.Annotations[keys.Origin], "/"); noted {
		return namespace, claim
	}
	return content.Spec.VolumeSnapshotRef.Namespace, content.Annotations[keys.Claim]
}
