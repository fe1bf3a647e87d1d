// Package owners gives restored objects their owners back. Velero drops ownerReferences, as the UIDs in them are gone.
//
// Rules say which kinds are relinked. A Matcher pairs the backup's items as Velero comes to them, and returns a Link
// once it has seen a child and all its owners. When Velero has made them, a Relinker carries the Link out.
package owners

import (
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Link is a child and all its owners. It is stored in the id of a Velero operation, so it outlives the plugin's process.
type Link struct {
	Child  Object  `json:"child"`
	Owners []Owner `json:"owners"`
}

// Object names something that a restore is to make, in the namespace that it is mapped to.
type Object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// UID is set for an object that a recovery made before this restore.
	UID types.UID `json:"uid,omitempty"`
	// Unlabelled says that Holdfast makes the object, so that it lacks the label of Velero's Restore.
	Unlabelled bool `json:"unlabelled,omitempty"`
}

// Owner is an Object, and what its child's reference said. It has no old UID: written, that would get the child deleted.
type Owner struct {
	Object
	// ReferredToAs is the reference's apiVersion, if the backup has the owner in another. Operators compare it as text.
	ReferredToAs       string `json:"referredToAs,omitempty"`
	Controller         *bool  `json:"controller,omitempty"`
	BlockOwnerDeletion *bool  `json:"blockOwnerDeletion,omitempty"`
}

func (o Object) String() string { return o.Kind + " " + path.Join(o.Namespace, o.Name) }

func (o Object) groupKind() schema.GroupKind { return GroupKind(o.APIVersion, o.Kind) }

// GroupKind reads the kind of an object or of a reference.
func GroupKind(apiVersion, kind string) schema.GroupKind {
	return schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind()
}

// OwnerNames lists the owners for a message.
func (l Link) OwnerNames() string {
	var names []string
	for _, owner := range l.Owners {
		names = append(names, owner.Kind+" "+owner.Name)
	}
	return strings.Join(names, " and ")
}

// Note says that a child stays without the owners that it had.
func Note(child Object, cause string) string {
	return child.String() + " does not get its owner back: " + cause
}
