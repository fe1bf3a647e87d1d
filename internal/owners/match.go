package owners

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Item is an object of the backup that is about to be restored.
type Item struct {
	Object
	// OldNamespace and OldUID are from the time of the backup.
	OldNamespace string
	OldUID       types.UID
	// HandsOff is why an override has Holdfast leave the object alone, if one does.
	HandsOff string
	// References are those to put back.
	References []Reference
}

// Reference is an ownerReference as the backup has it. Whoever could write the child wrote it.
type Reference struct {
	metav1.OwnerReference
	// AskedFor says that the configuration names the owner's kind.
	AskedFor bool
}

// Matcher pairs children with their owners, whichever come first. The zero value is ready for use.
type Matcher struct {
	items map[identity]*Item
	// taken has the names that items have in the target. Two namespaces can be mapped to one.
	taken map[liveName]bool
	// waiting has the children by the owner that they lack, and unlinked all children in order, until they have a Link.
	waiting  map[identity][]*Item
	unlinked []*Item
}

type identity struct {
	kind schema.GroupKind
	uid  types.UID
}

type liveName struct {
	kind            schema.GroupKind
	namespace, name string
}

func (r Reference) identity() identity { return identity{GroupKind(r.APIVersion, r.Kind), r.UID} }

// Add returns the links that an item completes, as a child or as an owner.
func (m *Matcher) Add(item Item) []Link {
	if m.items == nil {
		m.items, m.taken, m.waiting = map[identity]*Item{}, map[liveName]bool{}, map[identity][]*Item{}
	}
	name := liveName{item.groupKind(), item.Namespace, item.Name}
	if m.taken[name] {
		// Velero will not make it, and what it has made under that name is another object.
		return nil
	}
	m.taken[name] = true
	self := identity{item.groupKind(), item.OldUID}
	if item.OldUID != "" {
		m.items[self] = &item
	}
	children := m.waiting[self]
	delete(m.waiting, self)
	if len(item.References) > 0 {
		children = append(children, &item)
		m.unlinked = append(m.unlinked, &item)
	}
	var links []Link
	for _, child := range children {
		if link, complete := m.match(child); complete {
			links = append(links, link)
		}
	}
	return links
}

// match gives a child all its owners or none. With only some, it would be deleted with those, while the others still need it.
func (m *Matcher) match(child *Item) (Link, bool) {
	link := Link{Child: child.Object}
	for _, ref := range child.References {
		owner := m.items[ref.identity()]
		if owner == nil {
			m.waiting[ref.identity()] = append(m.waiting[ref.identity()], child)
		}
		if whyNotLinked(child, ref, owner) != "" {
			return Link{}, false
		}
		linked := Owner{Object: owner.Object, Controller: ref.Controller, BlockOwnerDeletion: ref.BlockOwnerDeletion}
		if ref.APIVersion != owner.APIVersion {
			linked.ReferredToAs = ref.APIVersion
		}
		link.Owners = append(link.Owners, linked)
	}
	return link, true
}

// Ownerless has a note for each child that has no Link so far.
func (m *Matcher) Ownerless() []string {
	var notes []string
	m.unlinked = slices.DeleteFunc(m.unlinked, func(child *Item) bool {
		for _, ref := range child.References {
			if cause := whyNotLinked(child, ref, m.items[ref.identity()]); cause != "" {
				notes = append(notes, Note(child.Object, cause))
				return false
			}
		}
		return true
	})
	return notes
}

// whyNotLinked says why a reference is not put back, or returns "". owner is the item of its kind and UID, or nil.
func whyNotLinked(child *Item, ref Reference, owner *Item) string {
	switch {
	case owner == nil:
		return NotInRestore(ref.OwnerReference)
	case !isTenantsOwn(child, ref, owner):
		return whyNotTenantsOwn(child, ref, owner)
	case owner.HandsOff != "":
		return owner.String() + " is left alone: " + owner.HandsOff
	}
	return ""
}

// NotInRestore is the cause for a child whose owner Velero does not come to.
func NotInRestore(ref metav1.OwnerReference) string {
	return ref.Kind + " " + ref.Name + " is not in this restore"
}
