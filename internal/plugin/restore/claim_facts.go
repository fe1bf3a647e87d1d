package restore

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/modifiers"
	"github.com/holdfast-dev/holdfast/internal/volumes"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

const claimsResource = "persistentvolumeclaims"

// claimFacts is all that planClaim knows. An object that does not exist is nil.
type claimFacts struct {
	restoreOptions
	// archived is the claim as it was at backup time.
	archived *corev1.PersistentVolumeClaim
	// planned is the claim as Velero would create it without Holdfast: in the target namespace, and after the resource modifiers.
	planned   *corev1.PersistentVolumeClaim
	modifiers modifiers.Rules
	// live has the planned claim's namespace and name.
	live *corev1.PersistentVolumeClaim
	// record is nil in a backup that was taken without Holdfast.
	record *records.Claim
	backup records.Identity
	// volume is the one that the planned claim names. It is read only if the backup has no copy of the data.
	volume *corev1.PersistentVolume
	// class is the live claim's, or else the planned one's. driversClass is read only if that cannot serve: see needsAnotherClass.
	class, driversClass *storagev1.StorageClass
	// fit is what the driver of the record's snapshot demands.
	fit snapshots.Fit
}

// restoreOptions is what a Restore, and the Velero that runs it, say about claims.
type restoreOptions struct {
	restoresVolumes, restoresPods, restoresDataVolumes bool
	allowsEmpty                                        bool
	enableCSI                                          bool
}

// gatherClaim only reads. With an error, the facts still have the archived and the planned claim.
func (s *Session) gatherClaim(ctx context.Context, r *restoring, archived *corev1.PersistentVolumeClaim) (claimFacts, error) {
	facts := claimFacts{archived: archived, planned: archived.DeepCopy()}
	facts.restoresVolumes, facts.allowsEmpty, facts.enableCSI = s.restoresVolumes(), s.allowsEmpty(), s.EnableCSI
	settings, settingsErr := s.settings()
	if settingsErr == nil {
		facts.restoresPods, facts.restoresDataVolumes = settings.filter.Pods, settings.filter.DataVolumes
		facts.modifiers = settings.modifiers
	}
	planned, plannedErr := kube.Typed[corev1.PersistentVolumeClaim](facts.modifiers.Preview(claimsResource, r.item))
	if plannedErr == nil {
		facts.planned = planned
	}
	facts.planned.Namespace = r.op.Namespace

	var err error
	facts.live, err = kube.Find[corev1.PersistentVolumeClaim](ctx, s.Client, r.op.Namespace, facts.planned.Name)
	if err := errors.Join(settingsErr, plannedErr, err); err != nil {
		return facts, err
	}
	facts.record, facts.backup, err = records.ReadClaim(archived, settings.backup)
	if err != nil && facts.restoresVolumes {
		return facts, err
	}
	if facts.record == nil {
		return facts, nil
	}
	if archived.Status.Phase == corev1.ClaimBound && s.nativeDisks[archived.Spec.VolumeName] {
		facts.record = onNativeDisk(facts.record)
	}
	if facts.hasNoCopy() {
		facts.volume, err = kube.Find[corev1.PersistentVolume](ctx, s.Client, "", facts.planned.Spec.VolumeName)
		facts.record = asOfThisRelease(facts.record, facts.volume)
		return facts, err
	}
	if err := s.gatherFit(ctx, &facts); err != nil {
		return facts, err
	}
	err = s.gatherClasses(ctx, &facts)
	return facts, err
}

func (s *Session) gatherClasses(ctx context.Context, facts *claimFacts) error {
	name := volumes.ClassOf(facts.planned)
	if facts.live != nil {
		name = volumes.ClassOf(facts.live)
	}
	var err error
	facts.class, err = s.storageClass(ctx, name)
	if err != nil || facts.live != nil || !facts.needsAnotherClass() {
		return err
	}
	name, err = snapshots.StorageClassFor(ctx, s.Client, facts.record.Storage.Driver)
	if err != nil {
		return fmt.Errorf("it has no StorageClass to be provisioned with: %w. Create one, and restore again", err)
	}
	facts.driversClass, err = s.storageClass(ctx, name)
	return err
}

// storageClass reads each class once: Velero restores classes before any claim.
func (s *Session) storageClass(ctx context.Context, name string) (*storagev1.StorageClass, error) {
	return s.storageClasses.Get(name, func() (*storagev1.StorageClass, error) { return volumes.FindClass(ctx, s.Client, name) })
}

// hasNoCopy reports whether a claim was bound to a volume whose data is not in the backup, and still names a volume.
// The phase matters: a tenant can name anybody's volume in a claim, but Kubernetes does not bind it.
func (f claimFacts) hasNoCopy() bool {
	cover := f.record.Cover
	uncopied := cover == records.CoverUnsupported || cover == records.CoverSkipped || cover == records.CoverFailed
	return uncopied && f.archived.Status.Phase == corev1.ClaimBound && f.planned.Spec.VolumeName != ""
}

// noSnapshotClass starts the reason that the first release stored for a claim on a driver without snapshots.
// Such records have nothing else to tell them by, and they do not change.
const noSnapshotClass = "no VolumeSnapshotClass serves driver "

// asOfThisRelease reads the first release's record of a Retain volume on a driver without snapshots. That release called it a failure.
func asOfThisRelease(record *records.Claim, volume *corev1.PersistentVolume) *records.Claim {
	if record.Cover != records.CoverFailed || !strings.HasPrefix(record.Reason, noSnapshotClass) || volume == nil || !volumes.Retained(volume) {
		return record
	}
	current := *record
	current.Cover = records.CoverUnsupported
	current.Volume = &records.Volume{ReclaimPolicy: corev1.PersistentVolumeReclaimRetain}
	return &current
}

// needsAnotherClass reports whether a claim's class cannot provision from its snapshot because it never had to provision anything.
// A hand-made volume needs no class, or one that is only a name, but its successor needs a real one.
func (f claimFacts) needsAnotherClass() bool {
	if f.record.Storage == nil || !f.restoresVolumes {
		return false
	}
	if volumes.ClassOf(f.planned) == "" {
		return true
	}
	wasProvisioned := metav1.HasAnnotation(f.archived.ObjectMeta, provisionerKey) || metav1.HasAnnotation(f.archived.ObjectMeta, betaProvisionerKey)
	return !wasProvisioned && (f.class == nil || f.class.Provisioner != f.record.Storage.Driver)
}

// moved reports whether the claim comes back under another namespace or name.
func (f claimFacts) moved() bool { return kube.Name(f.planned) != kube.Name(f.archived) }
