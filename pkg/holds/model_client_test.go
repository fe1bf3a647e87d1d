package holds_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// connection is one actor's client. Before each call, others may act, or the actor may be killed.
// A call that the model does not know panics.
type connection struct {
	client.WithWatch
	*cluster
	alive func() bool
}

var (
	errKilled   = errors.New("killed")
	errConflict = apierrors.NewConflict(schema.GroupResource{}, "", errors.New("changed"))
	errNotFound = apierrors.NewNotFound(schema.GroupResource{}, "")
	errExists   = apierrors.NewAlreadyExists(schema.GroupResource{}, "")
)

func unknownCall(verb string, object any) string {
	return fmt.Sprintf("the model cannot %s a %T", verb, object)
}

func (c connection) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	if !c.alive() {
		return errKilled
	}
	switch into := into.(type) {
	case *holds.Content:
		return copyInto(into, named(c.contentList, "", key.Name))
	case *corev1.PersistentVolumeClaim:
		return copyInto(into, named(c.claimList, key.Namespace, key.Name))
	case *holds.Snapshot:
		return copyInto(into, named(c.snapshotList, key.Namespace, key.Name))
	case *unstructured.Unstructured:
		if !c.listsGroups {
			return nil
		}
		return unstructured.SetNestedField(into.Object, "known", "status", "volumeGroupSnapshotHandle")
	case *corev1.PersistentVolume:
		return errNotFound
	}
	panic(unknownCall("get", into))
}

type copyable[T any] interface {
	*T
	metav1.Object
	DeepCopyInto(*T)
}

func copyInto[T any, P copyable[T]](into, found P) error {
	if found == nil {
		return errNotFound
	}
	found.DeepCopyInto(into)
	return nil
}

func copies[T any, P copyable[T]](objects []P, asked *client.ListOptions) []T {
	items := make([]T, 0, len(objects))
	for _, object := range objects {
		labelled := asked.LabelSelector == nil || asked.LabelSelector.Matches(labels.Set(object.GetLabels()))
		if labelled && (asked.Namespace == "" || object.GetNamespace() == asked.Namespace) {
			items = items[:len(items)+1]
			object.DeepCopyInto(&items[len(items)-1])
		}
	}
	return items
}

func (c connection) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	if !c.alive() {
		return errKilled
	}
	asked := new(client.ListOptions).ApplyOptions(options)
	list.SetResourceVersion(strconv.Itoa(c.serial))
	switch list := list.(type) {
	case *snapshotv1.VolumeSnapshotContentList:
		list.Items = copies(c.contentList, asked)
	case *snapshotv1.VolumeSnapshotList:
		list.Items = copies(c.snapshotList, asked)
	case *velerov1.BackupList:
		list.Items = copies(c.backupList, asked)
	case *corev1.EventList:
		list.Items = slices.DeleteFunc(copies(c.eventList, asked), func(event corev1.Event) bool {
			return !asked.FieldSelector.Matches(fields.Set{"involvedObject.uid": string(event.InvolvedObject.UID)})
		})
	case *snapshotv1.VolumeSnapshotClassList:
		// A pre-provisioned content does without a class.
	case *corev1.PersistentVolumeList:
		// No snapshot here needs its volume. The trash's model has those.
	default:
		panic(unknownCall("list", list))
	}
	return nil
}

// Watch never tells of anything. So a Ledger's index is as old as it can be, until the Ledger has reason to wait for it.
func (c connection) Watch(context.Context, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
	return watch.NewFake(), nil
}

func (c connection) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	if !c.alive() {
		return errKilled
	}
	switch object := object.(type) {
	case *holds.Content:
		if named(c.contentList, "", object.Name) != nil {
			return errExists
		}
		c.admit(object)
		c.contentList = append(c.contentList, object.DeepCopy())
	case *holds.Snapshot:
		if named(c.snapshotList, object.Namespace, object.Name) != nil {
			return errExists
		}
		c.addSnapshot(object)
	case *corev1.Event:
		c.eventList = append(c.eventList, object)
	default:
		panic(unknownCall("create", object))
	}
	return nil
}

// Patch stores the edited content whole. That is the same as a patch, as long as each one names the resourceVersion.
func (c connection) Patch(_ context.Context, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
	if !c.alive() {
		return errKilled
	}
	edited := object.(*holds.Content)
	if c.inspectPatches {
		data, err := patch.Data(edited)
		if err != nil || !strings.Contains(string(data), `"resourceVersion":"`+edited.ResourceVersion+`"`) {
			panic(fmt.Sprintf("a patch without a precondition: %s, %v", data, err))
		}
	}
	current := named(c.contentList, "", edited.Name)
	switch {
	case current == nil:
		return errNotFound
	case current.ResourceVersion != edited.ResourceVersion:
		return errConflict
	case !reflect.DeepEqual(current, edited):
		edited.ResourceVersion = c.next()
		edited.DeepCopyInto(current)
	}
	return nil
}

func (c connection) Delete(_ context.Context, object client.Object, options ...client.DeleteOption) error {
	if !c.alive() {
		return errKilled
	}
	wanted := new(client.DeleteOptions).ApplyOptions(options).Preconditions
	differs := func(current metav1.Object) bool {
		return *wanted.UID != current.GetUID() || wanted.ResourceVersion != nil && *wanted.ResourceVersion != current.GetResourceVersion()
	}
	switch object.(type) {
	case *holds.Content:
		current := named(c.contentList, "", object.GetName())
		if current == nil {
			return errNotFound
		}
		if differs(current) {
			return errConflict
		}
		c.terminate(current)
	case *holds.Snapshot:
		current := named(c.snapshotList, object.GetNamespace(), object.GetName())
		if current == nil {
			return errNotFound
		}
		if differs(current) {
			return errConflict
		}
		markDeleted(current)
	default:
		panic(unknownCall("delete", object))
	}
	return nil
}
