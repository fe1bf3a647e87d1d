package cli

import (
	"fmt"
	"slices"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/spf13/cobra"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

func (a *app) completeNamespaces(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
	return a.completeNames(command, corev1.SchemeGroupVersion.WithKind("NamespaceList"), "")
}

func (a *app) completeBackups(veleroNamespace *string) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return a.completeNames(command, velerov1.SchemeGroupVersion.WithKind("BackupList"), *veleroNamespace)
	}
}

func (a *app) completeNames(command *cobra.Command, kind schema.GroupVersionKind, namespace string) ([]string, cobra.ShellCompDirective) {
	var objects metav1.PartialObjectMetadataList
	objects.SetGroupVersionKind(kind)
	if !a.listQuietly(command, &objects, client.InNamespace(namespace)) {
		return nil, cobra.ShellCompDirectiveError
	}
	var names []string
	for _, object := range objects.Items {
		names = append(names, object.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeNamespaceAndClaims is for NS [PVC...]. It offers the claims that have gone too, as far as volumes and snapshots show them.
func (a *app) completeNamespaceAndClaims(command *cobra.Command, args []string, begun string) ([]string, cobra.ShellCompDirective) {
	namespace, named, err := a.namespaceAndClaims(args)
	if err != nil {
		return a.completeNamespaces(command, args, begun)
	}
	names, directive := a.completeNames(command, corev1.SchemeGroupVersion.WithKind("PersistentVolumeClaimList"), namespace)
	for _, volume := range a.trashOf(command, namespace) {
		names = append(names, volume.Spec.ClaimRef.Name)
	}
	var contents snapshotv1.VolumeSnapshotContentList
	if a.listQuietly(command, &contents, client.HasLabels{keys.Tracked}) {
		for _, content := range contents.Items {
			if claim, isCut := holds.CutOf(&content); isCut && claim.Namespace == namespace {
				names = append(names, claim.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		return name == "" || swap.IsTemporary(name) || slices.Contains(named, name)
	}), directive
}

func (a *app) completeSchedules(veleroNamespace *string) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return a.completeNames(command, velerov1.SchemeGroupVersion.WithKind("ScheduleList"), *veleroNamespace)
	}
}

func (a *app) completeSnapshots(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	namespace, _, err := a.namespaceAndClaims(args)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	names, directive := a.completeNames(command, snapshotv1.SchemeGroupVersion.WithKind("VolumeSnapshotList"), namespace)
	names = append(names, a.groupSnapshotsOf(command, namespace)...)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, snapshots.WorkingPrefix) }), directive
}

func (a *app) groupSnapshotsOf(command *cobra.Command, namespace string) (names []string) {
	c, err := a.connect()
	if err != nil {
		return nil
	}
	listed, err := holds.ListSnapshots(command.Context(), groups.NewView(c), namespace)
	if err != nil {
		return nil
	}
	for _, group := range listed {
		names = append(names, group.Name)
	}
	return names
}

func (a *app) completeTrash(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	namespace, _, _ := a.namespaceAndClaims(args)
	var names []string
	for _, volume := range a.trashOf(command, namespace) {
		names = append(names, cobra.CompletionWithDesc(volume.Name, volume.Spec.ClaimRef.Name))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

func (a *app) trashOf(command *cobra.Command, namespace string) []corev1.PersistentVolume {
	var volumes corev1.PersistentVolumeList
	a.listQuietly(command, &volumes)
	return slices.DeleteFunc(volumes.Items, func(volume corev1.PersistentVolume) bool {
		return !trash.InTrash(&volume) || volume.Spec.ClaimRef.Namespace != namespace
	})
}

// listQuietly has nowhere to report an error: a shell is waiting for names.
func (a *app) listQuietly(command *cobra.Command, list client.ObjectList, options ...client.ListOption) bool {
	c, err := a.connect()
	return err == nil && c.List(command.Context(), list, options...) == nil
}

// completeBackupsOfNamespace offers those that can be restored and may have the namespace in the arguments, newest first.
func (a *app) completeBackupsOfNamespace(veleroNamespace *string) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
		c, err := a.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		backups, err := archive.NewestFirst(command.Context(), c, *veleroNamespace)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		namespace, _, _ := a.namespaceAndClaims(args)
		var names []string
		for _, backup := range backups {
			if namespace == "" || filters.BackupIncludes(backup, namespace) {
				names = append(names, cobra.CompletionWithDesc(backup.Name, fmt.Sprintf("%s, %s ago", backup.Status.Phase, ageAt(backup.Status.StartTimestamp.Time, a.clock.Now()))))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}
