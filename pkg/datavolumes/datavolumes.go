// Package datavolumes makes CDI's DataVolumes and their claims work after a restore.
// It uses unstructured objects, because CDI may be absent.
package datavolumes

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

// Group is CDI's API group.
const Group = "cdi.kubevirt.io"

// The kinds that Fix handles.
var (
	Kind               = schema.GroupKind{Group: Group, Kind: "DataVolume"}
	VirtualMachineKind = schema.GroupKind{Group: "kubevirt.io", Kind: "VirtualMachine"}
)

const (
	deleteAfterCompletion = Group + "/storage.deleteAfterCompletion"
	prePopulated          = Group + "/storage.prePopulated"
	populatedFor          = Group + "/storage.populatedFor"
	podPhase              = Group + "/storage.pod.phase"
	garbageCollected      = Group + "/garbageCollected"
	cloneOf               = "k8s.io/CloneOf"
	currentCheckpoint     = Group + "/storage.checkpoint.current"
	checkpointsDone       = Group + "/storage.checkpoint.done"
	// inProgress is the KubeVirt plugin's mark on a claim that it skips at restore.
	inProgress = "kvp.kubevirt.io/storage.inprogress"
)

var staleTokens = []string{Group + "/storage.clone.token", Group + "/storage.extended.clone.token"}

// List returns a namespace's DataVolumes, or those of all namespaces. Without CDI there are none.
func List(ctx context.Context, c client.Reader, namespace string) ([]unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(schema.GroupVersionKind{Group: Group, Version: "v1beta1", Kind: "DataVolumeList"})
	if err := c.List(ctx, &list, client.InNamespace(namespace)); err != nil && !kube.NotServed(err) {
		return nil, fmt.Errorf("listing DataVolumes: %w", err)
	}
	return list.Items, nil
}

// Collectable reports whether CDI is asked to delete a DataVolume once it has finished.
func Collectable(dataVolume metav1.Object) bool {
	return dataVolume.GetAnnotations()[deleteAfterCompletion] == "true"
}

// Fix readies a restored DataVolume, or the templates in a restored VirtualMachine. target maps a namespace.
func Fix(item *unstructured.Unstructured, target func(string) string) {
	if item.GroupVersionKind().GroupKind() == Kind {
		fixDataVolume(item, target)
		return
	}
	field, _, _ := unstructured.NestedFieldNoCopy(item.Object, "spec", "dataVolumeTemplates")
	templates, _ := field.([]any)
	for _, template := range templates {
		if fields, isObject := template.(map[string]any); isObject {
			if fields["metadata"] == nil {
				delete(fields, "metadata")
			}
			fixDataVolume(&unstructured.Unstructured{Object: fields}, target)
		}
	}
}

func fixDataVolume(item *unstructured.Unstructured, target func(string) string) {
	// CDI's webhook puts "true" back unless it finds "false".
	kube.Annotate(item, deleteAfterCompletion, "false")
	kube.Unannotate(item, staleTokens...)
	for _, source := range [][]string{{"spec", "source", "pvc", "namespace"}, {"spec", "source", "snapshot", "namespace"}, {"spec", "sourceRef", "namespace"}} {
		if namespace, _, _ := unstructured.NestedString(item.Object, source...); namespace != "" {
			_ = unstructured.SetNestedField(item.Object, target(namespace), source...) // It was just read there.
		}
	}
}

// SetPrePopulated tells a DataVolume to adopt its claim and import nothing, or to start again.
func SetPrePopulated(dataVolume metav1.Object, populated bool) {
	if populated {
		kube.Annotate(dataVolume, prePopulated, dataVolume.GetName())
	} else {
		kube.Unannotate(dataVolume, prePopulated)
	}
}
