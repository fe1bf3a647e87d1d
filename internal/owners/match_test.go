package owners

import (
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// archived is an item that is restored into its own namespace. "" makes it cluster-scoped.
func archived(kind, namespace, name string, owners ...Item) Item {
	item := Item{
		Object:       Object{APIVersion: "example.com/v1", Kind: kind, Namespace: namespace, Name: name},
		OldNamespace: namespace, OldUID: types.UID("old-" + kind + "-" + namespace + "-" + name),
	}
	for _, owner := range owners {
		item.References = append(item.References, Reference{OwnerReference: metav1.OwnerReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Name: owner.Name, UID: owner.OldUID}})
	}
	return item
}

func matchAll(items ...Item) (links []Link, notes []string) {
	var matcher Matcher
	for _, item := range items {
		links = append(links, matcher.Add(item)...)
	}
	return links, matcher.Ownerless()
}

func TestAChildIsLinkedOnceWhicheverComesFirst(t *testing.T) {
	first, second := archived("Widget", "shop", "first"), archived("Widget", "shop", "second")
	child := archived("Secret", "shop", "key", first, second)
	child.References[0].Controller, child.References[0].APIVersion = new(true), "example.com/v1beta1"
	want := Link{Child: child.Object, Owners: []Owner{{Object: first.Object, Controller: new(true), ReferredToAs: "example.com/v1beta1"}, {Object: second.Object}}}
	for _, order := range [][]Item{{child, first, second}, {child, second, first}, {first, child, second}, {second, child, first}, {first, second, child}} {
		links, notes := matchAll(order...)
		require.Equal(t, []Link{want}, links)
		require.Empty(t, notes)
	}
}

func TestAChildGetsAllItsOwnersOrNone(t *testing.T) {
	present, absent := archived("Widget", "shop", "present"), archived("Widget", "shop", "absent")
	links, notes := matchAll(present, archived("Secret", "shop", "key", present, absent))
	require.Empty(t, links)
	require.Equal(t, []string{"Secret shop/key does not get its owner back: Widget absent is not in this restore"}, notes)
}

func TestAnUnmanagedOwnerGetsNoChildren(t *testing.T) {
	owner := archived("Widget", "shop", "main")
	owner.HandsOff = "it is annotated unmanaged"
	links, notes := matchAll(archived("Secret", "shop", "key", owner), owner)
	require.Empty(t, links)
	require.Equal(t, []string{"Secret shop/key does not get its owner back: Widget shop/main is left alone: it is annotated unmanaged"}, notes)
}

func TestNamespacesThatAreMappedToOneKeepTheirOwnOwners(t *testing.T) {
	ours, theirs := archived("Widget", "shop", "main"), archived("Widget", "bank", "main")
	items := []Item{archived("Secret", "shop", "ours", ours), archived("Secret", "bank", "theirs", theirs), ours, theirs}
	for i := range items {
		items[i].Namespace = "merged"
	}
	links, notes := matchAll(items...)
	require.Equal(t, []Link{{Child: items[0].Object, Owners: []Owner{{Object: items[2].Object}}}}, links)
	require.Len(t, notes, 1)
	require.Contains(t, notes[0], "Secret merged/theirs")
}
