package restore

import (
	"context"
	"slices"
	"strings"

	"github.com/vmware-tanzu/velero/pkg/restorehelper"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/kubevirt"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// fixForKubeVirt leaves out what KubeVirt makes again or would carry out again, and readies the rest. It needs no settings.
func (s *Session) fixForKubeVirt(ctx context.Context, r *restoring) error {
	omission := kubevirt.Omit(r.archived)
	switch {
	case omission.Reason != "" && bringsFiles(r.item):
		s.warn(r, r.title()+" is restored only so that Velero writes its disks' files. Its VM cannot use them until you delete it")
	case omission.Reason != "":
		s.omit(r, omission)
		if owner := metav1.GetControllerOf(r.archived); owner != nil && r.kind == kubevirt.InstanceKind {
			r.op.Instance = &leftInstance{Name: r.item.GetName(), Controller: *owner}
		}
	case r.kind == kubevirt.InstanceKind:
		kubevirt.FixInstance(r.item)
	case r.kind == kubevirt.ContentKind:
		return s.restoreMachineSnapshotContent(ctx, r)
	case r.kind == kubevirt.SnapshotKind:
		return s.restoreMachineSnapshot(ctx, r)
	}
	return nil
}

type leftInstance struct {
	Name       string                `json:"name"`
	Controller metav1.OwnerReference `json:"controller"`
}

// checkInstance fails the restore if nothing will start the instance again. A selector can choose an instance and miss its VM.
func (s *Session) checkInstance(ctx context.Context, op operation) ([]finding, error) {
	ref := op.Instance.Controller
	controller := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}}
	err := s.Client.Get(ctx, client.ObjectKey{Namespace: op.Namespace, Name: ref.Name}, controller)
	if !kube.NotServed(err) {
		return nil, err
	}
	subject := "VirtualMachineInstance " + op.Namespace + "/" + op.Instance.Name
	cause := "only its " + ref.Kind + " " + ref.Name + " can start it, and that did not come back. See the filters of the backup and of the restore"
	return []finding{{snapshots.Verdict{State: snapshots.StateFailed, Cause: cause}, subject, subject + " was not restored: " + cause}}, nil
}

// bringsFiles reports whether an item is a pod that Velero's own action has readied for a file-system restore.
func bringsFiles(item *unstructured.Unstructured) bool {
	if item.GetKind() != "Pod" {
		return false
	}
	pod, err := kube.Typed[corev1.Pod](item)
	return err == nil && slices.ContainsFunc(pod.Spec.InitContainers, func(container corev1.Container) bool { return container.Name == restorehelper.WaitInitContainer })
}

// omit leaves an item out. Velero drops the warning of an action that skips its item, so FollowUp skips one that is missed.
func (s *Session) omit(r *restoring, omission kubevirt.Omission) {
	message := r.title() + " is not restored: " + omission.Reason
	if omission.Missed {
		s.warn(r, message)
		kube.Annotate(r.item, keys.LeftOut, "true")
		return
	}
	s.Log.Info(message)
	r.Skip = true
}

func isOmitted(item *unstructured.Unstructured) bool {
	return strings.HasSuffix(item.GroupVersionKind().Group, kubevirt.Group) && item.GetAnnotations()[keys.LeftOut] != ""
}
