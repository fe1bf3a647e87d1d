package drill

import (
	"context"
	"fmt"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// listClaimsWithData lists a namespace's, or with "" everybody's. The temporary claims of pods, CDI, Velero and Holdfast do not count.
func listClaimsWithData(ctx context.Context, c client.Reader, namespace string) ([]corev1.PersistentVolumeClaim, error) {
	claims, err := kube.ListAll(ctx, c, func(list *corev1.PersistentVolumeClaimList) []corev1.PersistentVolumeClaim { return list.Items }, client.InNamespace(namespace))
	if err != nil {
		return nil, fmt.Errorf("listing claims: %w", err)
	}
	return slices.DeleteFunc(claims, func(claim corev1.PersistentVolumeClaim) bool {
		return claim.Status.Phase == "" || !protection.HasData(&claim) || trash.IsScratch(&claim) || swap.IsCopy(&claim)
	}), nil
}

// findMissing fails the drill for each live claim that its backups do not have, unless somebody asked for that.
func (d *drill) findMissing(ctx context.Context, lost *losses) error {
	live, err := listClaimsWithData(ctx, d.client, d.Namespace)
	if err != nil {
		return err
	}
	for _, claim := range live {
		// One that came or went while the drill took its backup cannot be expected in it.
		if !slices.ContainsFunc(d.claimsAtStart, func(earlier corev1.PersistentVolumeClaim) bool { return earlier.UID == claim.UID }) {
			continue
		}
		absence := d.whyAbsent(&claim)
		switch {
		case absence == "":
		case filters.LabelledOut(&claim):
			d.note(fmt.Sprintf("Claim %s is not in the backup, as its label %s asks.", kube.Name(&claim), velerov1.ExcludeFromBackupLabel))
		case d.namedBackupFiltersOut(ctx, &claim):
			d.note(fmt.Sprintf("Claim %s is not proven: the filters of backup %s leave it out.", kube.Name(&claim), d.backup.Name))
		default:
			d.because(ClaimsMissing)
			lost.add("claim %s has data that backup %s lacks: %s. If it needs no backup, label it %s=true", kube.Name(&claim), d.backup.Name, absence, velerov1.ExcludeFromBackupLabel)
		}
	}
	return nil
}

// whyAbsent returns "" if a backup has the claim. Whether it has the claim's data too is for provable to say.
func (d *drill) whyAbsent(live *corev1.PersistentVolumeClaim) string {
	var cause string
	older := slices.IndexFunc(d.onlyByName, func(claim points.Claim) bool { return claim.Name == live.Name })
	for _, from := range d.sources {
		switch archived := findClaim(from.contents, live.Name); {
		// The backup that gives the other objects may have a claim that a recovery does not take from it.
		case archived == nil || older >= 0:
		case archived.Cover().Cover == records.CoverUnbound:
			cause = "it had no volume yet. Back up again"
		case isMadeAnew(live, archived):
			cause = "it was made anew, and the backup has an earlier claim of that name. See: holdfast check " + live.Namespace
		default:
			return ""
		}
	}
	switch {
	case cause != "":
		return cause
	case live.DeletionTimestamp != nil:
		return "it is being deleted, and Velero leaves such claims out"
	case older >= 0:
		return "only the older " + d.onlyByName[older].Describe() + " has it, so a recovery would bring it back only by name. Back all the claims up together"
	case !live.CreationTimestamp.Before(d.backup.Status.StartTimestamp):
		return "it was made after the backup. Back up again"
	}
	return "it was there at the time, so see the backup's filters"
}

// isMadeAnew reports whether a claim has only its name in common with an archived one. Any sign of a restore speaks against that.
func isMadeAnew(live *corev1.PersistentVolumeClaim, archived *archive.Claim) bool {
	same := archived.UID == "" || archived.UID == live.UID || archived.Spec.VolumeName == live.Spec.VolumeName
	restored := points.Accepted(live) || snapshots.HasWorkingSource(live) || live.Annotations[keys.RestoredFrom] != "" || live.Labels[velerov1.RestoreNameLabel] != ""
	return !same && !restored
}

// namedBackupFiltersOut reports whether a person chose a backup that is not meant to have a claim.
// With FromLatest no filter is an excuse: there, no other backup has the claim either.
func (d *drill) namedBackupFiltersOut(ctx context.Context, claim *corev1.PersistentVolumeClaim) bool {
	if d.FromLatest || !filters.Narrowed(d.backup) {
		return false
	}
	if d.Discovery == nil {
		return true
	}
	filter, err := filters.ForBackup(ctx, d.client, d.Discovery, d.backup)
	// Its resource policy may have been deleted since.
	return err != nil || !filter.IncludesClaim(claim.Namespace, claim.Name, claim.Labels)
}
