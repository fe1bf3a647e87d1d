package snapshots

import (
	"context"
	"fmt"
	"slices"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
)

const defaultGroupClassKey = "groupsnapshot.storage.kubernetes.io/is-default-class"

// GroupClasses is a cluster's VolumeGroupSnapshotClasses.
type GroupClasses Classes

// ListGroupClasses reads the cluster's classes. Without the group API, kube.NotServed is true of its error.
func ListGroupClasses(ctx context.Context, c client.Client) (GroupClasses, error) {
	var list snapshotv1.VolumeSnapshotClassList
	if err := groups.NewView(c).List(ctx, &list); err != nil {
		return nil, fmt.Errorf("listing VolumeGroupSnapshotClasses: %w", err)
	}
	return list.Items, nil
}

// Choose returns the class to cut a group with, from the annotations of its claims and of the backup. The order is
// Velero's: a claim's wish, the backup's, the labelled class. Where Velero gives up, the driver's default or only class will do.
func (classes GroupClasses) Choose(driver string, claims []map[string]string, backup map[string]string) (string, error) {
	serving := Classes(classes).serving(driver)
	var wishes []string
	for _, annotations := range claims {
		if wish := overrides.Clean(annotations[velerov1.VolumeGroupSnapshotClassAnnotationPVC]); wish != "" && !slices.Contains(wishes, wish) {
			wishes = append(wishes, wish)
		}
	}
	if wish := overrides.Clean(backup[velerov1.VolumeGroupSnapshotClassAnnotationBackupPrefix+driver]); wish != "" && len(wishes) == 0 {
		wishes = []string{wish}
	}
	switch {
	case len(wishes) > 1:
		return "", fmt.Errorf("they ask for different VolumeGroupSnapshotClasses, %q. Give them the same %s", wishes, velerov1.VolumeGroupSnapshotClassAnnotationPVC)
	case len(wishes) == 1 && serving.first(func(c metav1.ObjectMeta) bool { return c.Name == wishes[0] }) == "":
		return "", fmt.Errorf("an annotation asks for VolumeGroupSnapshotClass %q, which is no class of driver %s. Correct it", wishes[0], driver)
	case len(wishes) == 1:
		return wishes[0], nil
	case len(serving) == 0:
		return "", fmt.Errorf("no VolumeGroupSnapshotClass serves driver %s. Create one if the driver has group snapshots", driver)
	}
	for _, fact := range []func(metav1.ObjectMeta) bool{
		func(c metav1.ObjectMeta) bool {
			return c.Labels[velerov1.VolumeGroupSnapshotClassDefaultLabel] == "true"
		},
		func(c metav1.ObjectMeta) bool { return c.Annotations[defaultGroupClassKey] == "true" },
		func(metav1.ObjectMeta) bool { return true },
	} {
		matching := slices.DeleteFunc(slices.Clone(serving), func(c snapshotv1.VolumeSnapshotClass) bool { return !fact(c.ObjectMeta) })
		if len(matching) == 1 {
			return matching[0].Name, nil
		}
		if len(matching) > 1 {
			break
		}
	}
	return "", fmt.Errorf("%d VolumeGroupSnapshotClasses serve driver %s. Label exactly one %s=true", len(serving), driver, velerov1.VolumeGroupSnapshotClassDefaultLabel)
}
