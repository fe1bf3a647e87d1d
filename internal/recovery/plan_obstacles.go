package recovery

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

func (p *Plan) refuse(format string, args ...any) {
	p.Problems = append(p.Problems, fmt.Sprintf(format, args...))
}

// findObstacles says why a plan must not be carried out. begun are the swaps of an earlier run.
func (p *Plan) findObstacles(s situation, begun []*swap.Swap) {
	switch {
	case s.chosen.Unknown:
		p.refuse("Nothing is known of namespace %s: no volume, snapshot or backup has it. Check its name, and --velero-namespace.", s.Namespace)
	case s.facts.Target == nil && !p.HasWork() && len(p.Claims) == 0:
		p.refuse("Nothing was found that namespace %s can be brought back from. See: holdfast check %[1]s", s.Namespace)
	}
	if s.earlier != nil && s.earlier.FromBackup != s.FromBackup && len(begun) > 0 {
		p.refuse("An earlier recovery, with --from-backup=%q, has begun to put volumes in place. Run that again first.", s.earlier.FromBackup)
	}
	// Only the rollback knows which claims it had not come to. It cannot run without its namespace.
	rollback := slices.IndexFunc(begun, func(one *swap.Swap) bool { return one.Origin.Command != "" })
	if rollback >= 0 && !s.targetIsGone() {
		p.refuse("A rollback has begun to swap volumes, and has not ended. Finish it first: %s", begun[rollback].FinishCommand())
	}
	for _, group := range s.chosen.Mixed {
		// Halfway through a swap, some of one moment's claims are live, and some are not yet.
		undecided := slices.ContainsFunc(group, func(name string) bool {
			one := p.job(name)
			return one != nil && one.ComesBack() && !slices.Contains(begun, one.swap)
		})
		if undecided {
			p.refuse("PVCs %s belong to one pod, StatefulSet, group or custom resource, and would have bytes from different times, which can break a database. "+
				"To take them all from one backup, name them all and add --from-backup. To mix them, add --mix-moments.", strings.Join(group, ", "))
		}
	}
	for _, one := range p.jobs {
		switch {
		case one.Action == Replace && one.swap == nil:
			p.refuse("PVC %s/%s exists, and only a Velero restore of that PVC can bring its data back from backup %s (%s). Stop whatever makes it, delete it and run this again, or use --to-namespace.",
				s.Target, one.Name, one.From, one.cover())
		case one.needsRestore() && one.cover() == records.CoverFileSystem && !p.createsPodOf(one, s.pods):
			p.refuse("PVC %s is in a file-system backup, which Velero writes only as it creates the PVC's pod, and this recovery would not create that. "+
				"To get its files, run: holdfast recover %s --from-backup %s --to-namespace %[2]s-copy", one.Name, s.Namespace, one.From)
		}
	}
}

// createsPodOf reports whether the Restore of a claim also creates a pod that mounts it.
func (p *Plan) createsPodOf(one *job, live []corev1.Pod) bool {
	if p.objects == nil || !one.isRestoredFrom(p.objects.Backup) {
		return false
	}
	leftOut, _ := p.podsLeftOut(p.objects)
	return slices.ContainsFunc(p.podsOf(p.objects), func(pod archive.Pod) bool {
		return slices.Contains(pod.Claims, one.Name) && !slices.Contains(leftOut, pod.Name) && !slices.Contains(podNames(live), pod.Name)
	})
}
