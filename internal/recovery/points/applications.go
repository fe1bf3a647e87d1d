package points

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
)

// ofOneApplication returns those of some claims that one custom resource controls: now, when they were deleted, or in a backup.
// They are to an operator what a StatefulSet's are to that: a replica that is ahead of its primary cannot follow it.
func (f Facts) ofOneApplication(names []string) [][]string {
	seen := slices.Clone(f.Live)
	for _, volume := range f.Volumes {
		seen = append(seen, volume.Claim)
	}
	for _, backup := range f.Backups {
		for _, archived := range backup.Contents.Claims {
			seen = append(seen, archived.PersistentVolumeClaim)
		}
	}
	seen = slices.DeleteFunc(seen, func(claim *corev1.PersistentVolumeClaim) bool {
		_, ref := swap.ApplicationOf(claim)
		return ref == nil || !slices.Contains(names, claim.Name)
	})
	var groups [][]string
	groupOf := map[swap.Application]int{}
	for _, claim := range seen {
		application, _ := swap.ApplicationOf(claim)
		at, known := groupOf[application]
		if !known {
			at, groupOf[application], groups = len(groups), len(groups), append(groups, nil)
		}
		if !slices.Contains(groups[at], claim.Name) {
			groups[at] = append(groups[at], claim.Name)
		}
	}
	return groups
}
