package points

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// withoutHalfCopiedDisks passes over the volumes that CDI was still filling, as a backup does. Brought back, each would be marked as finished.
// The notes on a volume can be out of date, so one is kept if a backup has seen it finished, or a person names it.
func (f Facts) withoutHalfCopiedDisks(plan *Plan, wanted []*choice, wish Wish) []*choice {
	return slices.DeleteFunc(wanted, func(c *choice) bool {
		if !c.Kind.IsVolume() || !f.wasHalfCopied(c.Manifest) || len(c.lineage.backups()) > 0 {
			return false
		}
		warning := fmt.Sprintf("%s/%s was still being filled by CDI when it was last seen, and that copy is in %s. ", f.Name, c.Name, c.Describe())
		if slices.Contains(wish.Claims, c.Name) {
			plan.Warnings = append(plan.Warnings, warning+"As it is named, it comes back as it is, and CDI is told that it is finished.")
			return false
		}
		plan.Warnings = append(plan.Warnings, warning+"It is left to its DataVolume to fill again, and comes back only by name.")
		return true
	})
}

// wasHalfCopied goes by a claim's own marks. Before CDI has written any, only a backup knows its DataVolume's phase.
func (f Facts) wasHalfCopied(claim *corev1.PersistentVolumeClaim) bool {
	sawUnfinished := func(backup *Backup) bool {
		return slices.ContainsFunc(backup.Contents.Claims, func(archived archive.Claim) bool {
			return archived.UID == claim.UID && archived.Cover().DataVolume == records.DataVolumeUnfinished
		})
	}
	return datavolumes.HalfCopied(claim) || datavolumes.Importing(claim) && slices.ContainsFunc(f.Backups, sawUnfinished)
}
