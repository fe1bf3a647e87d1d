package check

import (
	"context"
	"errors"
	"slices"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/retention"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// findObstacles names what would spoil the next backup, or the recovery.
func (c *Checker) findObstacles(ctx context.Context, report *Report, namespace string, live liveData) error {
	swapping := beingSwapped(namespace, c.library.Volumes)
	for _, claim := range live.claims {
		if claim.DeletionTimestamp != nil && claim.Status.Phase == corev1.ClaimBound && !kube.IsEphemeralClaim(claim) && !swapping[claim.Name] {
			report.find("ClaimTerminating", namespace, "claim %s is being deleted, and goes once no pod uses it. No new backup can have it. To keep its data, run: %s",
				kube.Name(claim), c.recoverCommand(namespace, claim.Name))
		}
		if deadline, running := retention.Deadline(claim); running {
			report.find("WindowRunning", namespace, "claim %s will be deleted at %s, as its StatefulSet is gone. To save it, run: holdfast claims keep -n %s %s",
				kube.Name(claim), deadline.UTC().Format(time.RFC3339), namespace, claim.Name)
		}
	}
	return errors.Join(
		c.findMissingClasses(ctx, report, live.claims), c.findFullQuotas(ctx, report, namespace),
		c.findStaleFinalizers(ctx, report, namespace), c.findCollectable(ctx, report, namespace),
		c.findClaimsWithoutData(ctx, report, live.claims), c.adviseOnInstants(ctx, report, namespace, live.claims))
}

func (c *Checker) findMissingClasses(ctx context.Context, report *Report, claims []*corev1.PersistentVolumeClaim) error {
	classes, err := snapshots.ListClasses(ctx, c.library.Client)
	if err != nil && !kube.NotServed(err) {
		return err
	}
	for _, claim := range claims {
		at := slices.IndexFunc(report.Items, func(item Item) bool {
			return item.Kind == archive.KindClaim && item.Namespace == claim.Namespace && item.Name == claim.Name
		})
		item := report.Items[at]
		if claim.Status.Phase != corev1.ClaimBound || item.Status == Excluded || item.Status == NoData || item.Cover == records.CoverFileSystem || item.Cover == records.CoverNative {
			continue
		}
		volume, err := kube.Find[corev1.PersistentVolume](ctx, c.library.Client, "", claim.Spec.VolumeName)
		if err != nil {
			return err
		}
		if volume == nil || volume.Spec.CSI == nil {
			continue
		}
		// The next backup probably names its class as the last one did.
		var wishes map[string]string
		if at := slices.IndexFunc(c.library.Backups, func(backup *velerov1.Backup) bool { return filters.BackupIncludes(backup, claim.Namespace) }); at >= 0 {
			wishes = c.library.Backups[at].Annotations
		}
		class, _, err := classes.Choose(volume.Spec.CSI.Driver, claim.Annotations, wishes)
		if err != nil {
			report.find("NoSnapshotClass", claim.Namespace, "claim %s cannot be snapshotted: %v", kube.Name(claim), err)
		} else if err := c.findTraits(report, claim, volume, class); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checker) findFullQuotas(ctx context.Context, report *Report, namespace string) error {
	room, limited, err := snapshots.QuotaRoom(ctx, c.library.Client, namespace)
	if limited && room == 0 {
		report.find("QuotaFull", namespace, "a ResourceQuota of namespace %s allows no more VolumeSnapshots, so no claim can be snapshotted. Raise it", namespace)
	}
	return err
}

func (c *Checker) findStaleFinalizers(ctx context.Context, report *Report, namespace string) error {
	scanned, err := c.scanFinalizers(ctx, namespace)
	for _, finding := range scanned.Items {
		if finding.Stale {
			report.find("StaleFinalizer", namespace, "%s %s/%s has the stale finalizer %s, which would block the deletion that a restore waits for: %s",
				finding.Kind, namespace, finding.Name, finding.Finalizer, finding.Reason)
		}
	}
	for _, silent := range scanned.Silent {
		report.find("SilentAPI", "", "API %s does not answer, which blocks the deletion of any namespace: %s", silent.API, silent.Error)
	}
	return err
}

func (c *Checker) findCollectable(ctx context.Context, report *Report, namespace string) error {
	list, err := datavolumes.List(ctx, c.library.Client, namespace)
	for _, dataVolume := range list {
		if datavolumes.Collectable(&dataVolume) {
			report.find("DataVolumeCollected", namespace, "DataVolume %s is set to be collected, and will then be missing from backups. Annotate it cdi.kubevirt.io/storage.deleteAfterCompletion=false", kube.Name(&dataVolume))
		}
	}
	return err
}
