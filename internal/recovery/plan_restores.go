package recovery

import (
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/restores"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// restorePlan is one Velero Restore.
type restorePlan struct {
	backup *points.Backup
	// into is the target, or its staging namespace.
	into string
	// onlyClaims is false for the one that gives the other objects.
	onlyClaims bool
}

// restores returns the Restores into the target, in order.
func (p *Plan) restores() []restorePlan {
	var all []restorePlan
	for _, backup := range p.backups {
		restore := restorePlan{backup: backup, into: p.Target, onlyClaims: true}
		if backup != p.objects && len(p.jobsOf(restore)) > 0 {
			all = append(all, restore)
		}
	}
	if p.objects != nil {
		all = append(all, restorePlan{backup: p.objects, into: p.Target})
	}
	return all
}

func (j *job) isRestoredFrom(backup *velerov1.Backup) bool {
	return j.needsRestore() && j.From == backup.Name
}

// jobsOf returns the jobs whose data a Restore brings.
func (p *Plan) jobsOf(restore restorePlan) []*job {
	return slices.DeleteFunc(slices.Clone(p.jobs), func(one *job) bool {
		if restore.into != p.Target {
			return !one.needsStaging() || one.From != restore.backup.Name
		}
		return !one.isRestoredFrom(restore.backup.Backup)
	})
}

// claimsLeftOut returns the claims of a backup that its Restore must not touch.
// With the other objects come the claims that never had data, and a placeholder for each whose data is lost: without
// it, its StatefulSet would make a blank one and start.
func (p *Plan) claimsLeftOut(restore restorePlan) []string {
	var names []string
	restored := p.jobsOf(restore)
	for _, archived := range restore.backup.Contents.Claims {
		one := p.job(archived.Name)
		if !slices.Contains(restored, one) && (restore.onlyClaims || p.isSeenTo(archived.Name)) {
			names = append(names, archived.Name)
		}
	}
	return names
}

// isSeenTo reports whether the plan gives a claim its data, keeps it, or means it to stay away.
func (p *Plan) isSeenTo(claim string) bool {
	one := p.job(claim)
	return slices.Contains(p.older, claim) || one != nil && one.Action != NoAction
}

func (p *Plan) podsOf(backup *points.Backup) []archive.Pod {
	return backup.Contents.Workloads[p.Namespace].Pods
}

// podsLeftOut returns the pods of a backup that its Restore must not create, and whether those are all of them.
func (p *Plan) podsLeftOut(backup *points.Backup) (names []string, all bool) {
	if names, all = p.podsThatOverwrite(backup); all {
		return names, true
	}
	for _, pod := range p.podsOf(backup) {
		if p.isLeftToItsOperator(pod, backup) && !slices.Contains(names, pod.Name) {
			names = append(names, pod.Name)
		}
	}
	return names, false
}

// podsThatOverwrite returns the pods on whose creation Velero would write to a claim that has other bytes than the backup's.
// Unless a claim needs its pod for its files, that is all pods: Velero sees to that whatever its version and plugins are.
func (p *Plan) podsThatOverwrite(backup *points.Backup) (names []string, all bool) {
	// Without a record, as in a backup taken without the plugin, nothing says that there is no file-system backup.
	mayHaveFiles := func(claim string) bool {
		archived, _ := archivedClaim(backup, claim)
		return archived.Record == nil || archived.Record.Cover == records.CoverFileSystem
	}
	var everyPod []string
	podsNeeded := false
	for _, pod := range p.podsOf(backup) {
		everyPod = append(everyPod, pod.Name)
		overwrites := slices.ContainsFunc(pod.Claims, func(claim string) bool {
			one := p.job(claim)
			restored := one != nil && one.isRestoredFrom(backup.Backup)
			return p.isSeenTo(claim) && !restored && (pod.RestoreHook || mayHaveFiles(claim))
		})
		if overwrites {
			names = append(names, pod.Name)
		} else {
			podsNeeded = podsNeeded || slices.ContainsFunc(pod.Claims, mayHaveFiles)
		}
	}
	if len(names) > 0 && !podsNeeded {
		return everyPod, true
	}
	return names, false
}

var claimResources = []string{"persistentvolumeclaims", "persistentvolumes"}

// restoreRequest returns a Restore, and the ConfigMap that it needs first, if any.
func (p *Plan) restoreRequest(restore restorePlan, name string) (*velerov1.Restore, *corev1.ConfigMap) {
	request := &velerov1.Restore{Spec: velerov1.RestoreSpec{BackupName: restore.backup.Name, IncludedNamespaces: []string{p.Namespace}}}
	request.Namespace, request.Name = restore.backup.Namespace, name
	request.Labels = map[string]string{keys.RecoveryOf: p.Target}
	if restore.into != p.Namespace {
		request.Spec.NamespaceMapping = map[string]string{p.Namespace: restore.into}
	}
	pods, allPods := p.podsLeftOut(restore.backup)
	switch {
	case p.withoutRestoreFilters && p.needsVelerosSnapshots(restore):
		request.Spec.IncludedResources, pods = slices.Concat(claimResources, snapshotResources), nil
		kube.Annotate(request, keys.LeaveOutSnapshots, "true")
	case restore.onlyClaims:
		request.Spec.IncludedResources, pods = claimResources, nil
	case allPods:
		request.Spec.ExcludedResources, pods = []string{"pods"}, nil
	}
	claims := p.claimsLeftOut(restore)
	if len(claims) > 0 && len(claims) == len(restore.backup.Contents.Claims) {
		// Velero itself sees to this, whatever plugins it has.
		request.Spec.ExcludedResources, claims = slices.Concat(request.Spec.ExcludedResources, claimResources), nil
	}
	if len(claims)+len(pods) == 0 {
		return request, nil
	}
	return request, restores.Filter(request, name, claims, pods)
}
