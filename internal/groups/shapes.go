package groups

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/pkg/records"
)

// A single snapshot has no field for these two facts, so a shown object has them as annotations. They are never stored.
const (
	membersNote = "group-view/members"
	sourceNote  = "group-view/source"
)

// keyPairs has each annotation and finalizer of external-snapshotter's on a content: for a single snapshot, and for a group.
var keyPairs = [][2]string{
	{"snapshot.storage.kubernetes.io/deletion-secret-name", "groupsnapshot.storage.kubernetes.io/deletion-secret-name"},
	{"snapshot.storage.kubernetes.io/deletion-secret-namespace", "groupsnapshot.storage.kubernetes.io/deletion-secret-namespace"},
	{"snapshot.storage.kubernetes.io/volumesnapshot-being-deleted", "groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-being-deleted"},
	{"snapshot.storage.kubernetes.io/volumesnapshot-being-created", "groupsnapshot.storage.kubernetes.io/volumegroupsnapshot-being-created"},
	{"snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection", "groupsnapshot.storage.kubernetes.io/volumegroupsnapshotcontent-bound-protection"},
}

// These rename the keys in JSON. With the quotes, no part of a longer string matches.
var toGroupKeys, toSingleKeys = renamer(0, 1), renamer(1, 0)

func renamer(from, to int) *strings.Replacer {
	var pairs []string
	for _, pair := range keyPairs {
		pairs = append(pairs, `"`+pair[from]+`"`, `"`+pair[to]+`"`)
	}
	return strings.NewReplacer(pairs...)
}

// The group kinds' fields, in versions v1beta1, v1beta2 and v1. The client library that builds with Velero has none of them.
type (
	groupSnapshot struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Source records.GroupSource `json:"source"`
			Class  *string             `json:"volumeGroupSnapshotClassName,omitempty"`
		} `json:"spec"`
		Status *struct {
			snapshotv1.VolumeSnapshotStatus `json:",inline"`
			Content                         *string `json:"boundVolumeGroupSnapshotContentName"`
		} `json:"status,omitempty"`
	}
	groupContent struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Spec              struct {
			Ref    corev1.ObjectReference    `json:"volumeGroupSnapshotRef"`
			Policy snapshotv1.DeletionPolicy `json:"deletionPolicy"`
			Driver string                    `json:"driver"`
			Class  *string                   `json:"volumeGroupSnapshotClassName,omitempty"`
			Source struct {
				Existing *existingGroup `json:"groupSnapshotHandles,omitempty"`
			} `json:"source"`
		} `json:"spec"`
		Status *groupContentStatus `json:"status,omitempty"`
	}
	existingGroup struct {
		Handle  string   `json:"volumeGroupSnapshotHandle"`
		Members []string `json:"volumeSnapshotHandles"`
	}
	groupContentStatus struct {
		Handle       *string                         `json:"volumeGroupSnapshotHandle"`
		CreationTime *metav1.Time                    `json:"creationTime"`
		ReadyToUse   *bool                           `json:"readyToUse"`
		Error        *snapshotv1.VolumeSnapshotError `json:"error"`
		Members      []member                        `json:"volumeSnapshotInfoList"`
		Beta1Members []member                        `json:"volumeSnapshotHandlePairList"`
	}
	member struct {
		Handle string `json:"snapshotHandle"`
	}
)

// Members returns the handles of the snapshots in a content's group. There are none until storage has taken it.
func Members(content *snapshotv1.VolumeSnapshotContent) []string {
	var members []string
	_ = json.Unmarshal([]byte(content.Annotations[membersNote]), &members) // Only SetMembers writes it.
	return members
}

// SetMembers makes a content that is about to be created a group's.
func SetMembers(content *snapshotv1.VolumeSnapshotContent, members []string) {
	content.Kind = ContentKind.Kind
	note(&content.ObjectMeta, membersNote, members)
}

// Source returns what a VolumeGroupSnapshot was made from.
func Source(snapshot *snapshotv1.VolumeSnapshot) records.GroupSource {
	var source records.GroupSource
	_ = json.Unmarshal([]byte(snapshot.Annotations[sourceNote]), &source) // Only this package writes it.
	return source
}

// Select makes a VolumeGroupSnapshot that is about to be created take the claims that have a label.
func Select(snapshot *snapshotv1.VolumeSnapshot, key, value string) {
	note(&snapshot.ObjectMeta, sourceNote, records.GroupSource{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}})
}

// OwnAnnotations returns the annotations that a shown object really has.
func OwnAnnotations(object metav1.Object) map[string]string {
	annotations := maps.Clone(object.GetAnnotations())
	delete(annotations, membersNote)
	delete(annotations, sourceNote)
	return annotations
}

// OwnerOf returns the reference to the VolumeGroupSnapshot that a VolumeSnapshot is a member of, or nil.
func OwnerOf(snapshot *snapshotv1.VolumeSnapshot) *metav1.OwnerReference {
	for i, owner := range snapshot.OwnerReferences {
		if owner.Kind == SnapshotKind.Kind && strings.HasPrefix(owner.APIVersion, APIGroup+"/") {
			return &snapshot.OwnerReferences[i]
		}
	}
	return nil
}

func note[T []string | records.GroupSource](object *metav1.ObjectMeta, key string, value T) {
	text, _ := json.Marshal(value) // Neither type can fail.
	metav1.SetMetaDataAnnotation(object, key, string(text))
}

func shown(actual *unstructured.Unstructured) (client.Object, error) {
	var object client.Object = &snapshotv1.VolumeSnapshotClass{}
	switch actual.GetKind() {
	case SnapshotKind.Kind:
		object = &snapshotv1.VolumeSnapshot{}
	case ContentKind.Kind:
		object = &snapshotv1.VolumeSnapshotContent{}
	}
	return object, Show(actual, object)
}

// Show reads an object of a group kind as the single kind that matches it.
func Show(actual *unstructured.Unstructured, into client.Object) error {
	data, err := actual.MarshalJSON()
	if err != nil {
		return err
	}
	switch into := into.(type) {
	case *snapshotv1.VolumeSnapshot:
		var group groupSnapshot
		err = json.Unmarshal(data, &group)
		*into = group.asSingle()
	case *snapshotv1.VolumeSnapshotContent:
		var group groupContent
		err = json.Unmarshal([]byte(toSingleKeys.Replace(string(data))), &group)
		*into = group.asSingle()
	default:
		// The two kinds of class have the same fields.
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("reading %s %s: %w", actual.GetKind(), actual.GetName(), err)
	}
	return nil
}

func (g groupSnapshot) asSingle() snapshotv1.VolumeSnapshot {
	single := snapshotv1.VolumeSnapshot{TypeMeta: g.TypeMeta, ObjectMeta: g.ObjectMeta}
	single.Spec.VolumeSnapshotClassName = g.Spec.Class
	single.Spec.Source.VolumeSnapshotContentName = g.Spec.Source.Content
	if g.Spec.Source.Selector != nil {
		// It is taken of claims, but of no one claim.
		single.Spec.Source.PersistentVolumeClaimName = new("")
	}
	note(&single.ObjectMeta, sourceNote, g.Spec.Source)
	if g.Status != nil {
		single.Status = &g.Status.VolumeSnapshotStatus
		single.Status.BoundVolumeSnapshotContentName = g.Status.Content
	}
	return single
}

func (g groupContent) asSingle() snapshotv1.VolumeSnapshotContent {
	single := snapshotv1.VolumeSnapshotContent{TypeMeta: g.TypeMeta, ObjectMeta: g.ObjectMeta, Spec: snapshotv1.VolumeSnapshotContentSpec{
		VolumeSnapshotRef: g.Spec.Ref, DeletionPolicy: g.Spec.Policy, Driver: g.Spec.Driver, VolumeSnapshotClassName: g.Spec.Class,
	}}
	var members []string
	if status := g.Status; status != nil {
		single.Status = &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: status.Handle, ReadyToUse: status.ReadyToUse, Error: status.Error}
		if status.CreationTime != nil {
			single.Status.CreationTime = new(status.CreationTime.UnixNano())
		}
		for _, member := range slices.Concat(status.Members, status.Beta1Members) {
			members = append(members, member.Handle)
		}
	}
	if existing := g.Spec.Source.Existing; existing != nil {
		single.Spec.Source.SnapshotHandle, members = &existing.Handle, existing.Members
	} else {
		// It was taken of volumes, but of no one volume.
		single.Spec.Source.VolumeHandle = new("")
	}
	SetMembers(&single, members)
	return single
}

// fill gives an empty object of a group kind the fields of a shown one that is to be created.
func fill(actual *unstructured.Unstructured, object client.Object) error {
	kind := metav1.TypeMeta{APIVersion: actual.GetAPIVersion(), Kind: actual.GetKind()}
	var data []byte
	var err error
	switch single := object.(type) {
	case *snapshotv1.VolumeSnapshot:
		group := groupSnapshot{TypeMeta: kind, ObjectMeta: single.ObjectMeta}
		group.Annotations, group.Spec.Class, group.Spec.Source = OwnAnnotations(single), single.Spec.VolumeSnapshotClassName, Source(single)
		if name := single.Spec.Source.VolumeSnapshotContentName; name != nil {
			group.Spec.Source = records.GroupSource{Content: name}
		}
		data, err = json.Marshal(group)
	case *snapshotv1.VolumeSnapshotContent:
		group := groupContent{TypeMeta: kind, ObjectMeta: single.ObjectMeta}
		group.Annotations, group.Spec.Ref = OwnAnnotations(single), single.Spec.VolumeSnapshotRef
		group.Spec.Ref.APIVersion, group.Spec.Ref.Kind = kind.APIVersion, SnapshotKind.Kind
		group.Spec.Policy, group.Spec.Driver, group.Spec.Class = single.Spec.DeletionPolicy, single.Spec.Driver, single.Spec.VolumeSnapshotClassName
		group.Spec.Source.Existing = &existingGroup{Handle: *single.Spec.Source.SnapshotHandle, Members: Members(single)}
		data, err = json.Marshal(group)
		data = []byte(toGroupKeys.Replace(string(data)))
	default:
		err = fmt.Errorf("a %s cannot be created", kind.Kind)
	}
	if err != nil {
		return err
	}
	return actual.UnmarshalJSON(data)
}
