package check

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/kubevirt"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// unfinishedDisks returns those of a namespace's claims that a backup passes over, because CDI fills them again after a restore.
func (c *Checker) unfinishedDisks(ctx context.Context, namespace string, claims []*corev1.PersistentVolumeClaim) (map[types.UID]bool, error) {
	if !slices.ContainsFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool { return datavolumes.Importing(claim) }) {
		return nil, nil
	}
	all, err := datavolumes.List(ctx, c.library.Client, namespace)
	unfinished := map[types.UID]bool{}
	for _, dataVolume := range all {
		at := slices.IndexFunc(claims, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == dataVolume.GetName() })
		if at >= 0 && datavolumes.Progress(claims[at], &dataVolume) == records.DataVolumeUnfinished {
			unfinished[claims[at].UID] = true
		}
	}
	return unfinished, err
}

// noteRunningMachines takes the backup that a recovery would use, or nil.
func (c *Checker) noteRunningMachines(report *Report, namespace string, backup *points.Backup) {
	if backup == nil || c.hasKubeVirtPlugin || backup.Contents.Counts[namespace][kubevirt.InstancesResource] == 0 {
		return
	}
	report.Notes = append(report.Notes, fmt.Sprintf("Backup %s has running VMs of namespace %s, and Velero lacks kubevirt-velero-plugin, "+
		"which sees to it that a backup has all that a VM needs. Run: velero plugin add", backup.Name, namespace))
}
