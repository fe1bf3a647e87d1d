package restore

import (
	"context"
	"slices"
	"strings"

	"github.com/vmware-tanzu/velero/pkg/restorehelper"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/kubevirt"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// fixForKubeVirt leaves out what KubeVirt makes again or would carry out again, and readies the rest. It needs no settings.
func (s *Session) fixForKubeVirt(ctx context.Context, r *restoring) error {
	omission := kubevirt.Omit(r.archived)
	switch {
	case omission.Reason != "" && bringsFiles(r.item):
		s.warn(r, r.title()+" is restored only so that Velero writes its disks' files. Its VM cannot use them until you delete it")
	case omission.Reason != "":
		s.omit(r, omission)
	case r.kind == kubevirt.InstanceKind:
		kubevirt.FixInstance(r.item)
	case r.kind == kubevirt.ContentKind:
		return s.restoreMachineSnapshotContent(ctx, r)
	case r.kind == kubevirt.SnapshotKind:
		return s.restoreMachineSnapshot(ctx, r)
	}
	return nil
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
