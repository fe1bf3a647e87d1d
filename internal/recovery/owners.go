package recovery

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/owners"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// introduceClaims tells the Restore of the other objects about the claims that have come back before it.
// The plugin reads the configuration, and decides whether they get their owners.
func (r *Recoverer) introduceClaims(ctx context.Context, p *Plan, restore restorePlan, request *velerov1.Restore) error {
	if restore.onlyClaims {
		return nil
	}
	var live corev1.PersistentVolumeClaimList
	if err := r.Client.List(ctx, &live, client.InNamespace(p.Target)); err != nil {
		return fmt.Errorf("listing the PVCs of namespace %s: %w", p.Target, err)
	}
	claims := p.recoveredClaims(restore, live.Items)
	if len(claims) == 0 {
		return nil
	}
	value, rest := owners.WriteRecoveredClaims(claims)
	kube.Annotate(request, keys.RecoveredClaims, value)
	if len(rest) > 0 && len(rest[0].Owners) > 0 {
		r.note(p, fmt.Sprintf("PVC %s and those after it by name get no owner back, even if %s asks for it: a Restore has no room for so many", rest[0].Name, owners.AlsoKey))
	}
	return nil
}

// recoveredClaims returns the live claims that the recovery has made without a Restore's help, those with owners first.
func (p *Plan) recoveredClaims(restore restorePlan, live []corev1.PersistentVolumeClaim) []owners.RecoveredClaim {
	uids := map[string]types.UID{}
	for _, claim := range live {
		uids[claim.Name] = claim.UID
	}
	var claims []owners.RecoveredClaim
	for _, one := range p.jobs {
		if !one.ComesBack() || one.isRestoredFrom(restore.backup.Backup) || uids[one.Name] == "" {
			continue
		}
		// The owners come from this backup, so its copy of the claim has their UIDs, wherever the claim's bytes are from.
		archived, _ := archivedClaim(restore.backup, one.Name)
		if old := cmp.Or(archived.PersistentVolumeClaim, one.source.Manifest); old != nil {
			claims = append(claims, owners.RecoveredClaim{Name: one.Name, UID: uids[one.Name], OldUID: old.UID, Owners: old.OwnerReferences})
		}
	}
	slices.SortStableFunc(claims, func(a, b owners.RecoveredClaim) int { return min(len(b.Owners), 1) - min(len(a.Owners), 1) })
	return claims
}

// noteOwnerless passes on what a Restore says of the objects that did not get their owners back.
func (r *Recoverer) noteOwnerless(ctx context.Context, p *Plan, restore restorePlan, ended *velerov1.Restore) {
	if restore.onlyClaims || ended.Status.RestoreItemOperationsAttempted == 0 {
		return
	}
	notes, err := archive.RestoreNotes(ctx, r.Client, restore.backup.Backup, ended, r.Download)
	if err != nil {
		notes = []string{fmt.Sprintf("The notes of Restore %s could not be read: %v. See: velero restore describe %[1]s --details", ended.Name, err)}
	}
	for _, note := range notes {
		r.note(p, note)
	}
}

// note adds a warning after the plan, with its own, has been shown.
func (r *Recoverer) note(p *Plan, text string) {
	if !slices.Contains(p.Warnings, text) {
		p.Warnings = append(p.Warnings, text)
		r.Say("%s.", text)
	}
}
