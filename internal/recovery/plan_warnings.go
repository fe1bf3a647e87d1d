package recovery

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

func (p *Plan) warnf(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// warn says what a person must know before agreeing.
func (p *Plan) warn(s situation) {
	p.Warnings = append(p.Warnings, s.facts.Useless...)
	if len(p.older) > 0 {
		p.warnf("These PVCs were deleted earlier, and come back only by name: %s.", strings.Join(p.older, ", "))
	}
	if p.owesMore {
		p.warnf("An earlier recovery of the whole namespace did not end. To finish it, run this without names.")
	}
	if s.facts.Unread {
		p.warnf("--max-backups kept some backups from being read. What only they have does not come back.")
	}
	if p.HasWork() {
		p.warnOfNamespace(s)
		p.warnOfClaims(s)
		p.warnOfPods(s)
	} else if len(s.Claims) == 0 && s.chosen.Objects != nil {
		p.warnf("To bring back other objects that namespace %s lacks, add --from-backup %s.", s.Target, s.chosen.Objects.Name)
	}
}

func (p *Plan) warnOfNamespace(s situation) {
	if p.waitsForDeletion {
		p.warnf("Namespace %s is still Terminating. A recovery first saves the volumes of its remaining PVCs and waits until it has gone, so its plan can be better than this one. "+
			"To see what holds it up, run: holdfast finalizers %[1]s", s.Target)
	}
	if p.resumes {
		p.warnf("An earlier recovery into namespace %s did not end. This one finishes it.", s.Target)
	}
	if p.namespace.isAnother {
		p.warnf("Namespace %s is not the one that was deleted: it was made at %s. Whoever has it now gets the data. If that is somebody else, use --to-namespace.",
			s.Target, points.FormatTime(s.facts.Target.CreationTimestamp.Time))
	}
	if names := s.ofEarlierNamespaces(); len(names) > 0 {
		p.warnf("Several namespaces have had the name %s. These PVCs are not from the last one: %s. If they were somebody else's, name the PVCs to bring back.",
			s.Namespace, strings.Join(names, ", "))
	}
	if window := p.namespace.annotations[keys.Trash]; window != "" && p.namespace.protects {
		p.warnf("Namespace %s gets %s: %s again.", s.Target, keys.Trash, window)
	}
	if len(s.Claims) == 0 && p.objects == nil && s.chosen.Objects == nil && !s.facts.Unread {
		p.warnf("No backup has namespace %s. Its other objects must come from Git, or wherever their manifests are.", s.Namespace)
	}
}

func (p *Plan) warnOfClaims(s situation) {
	for _, one := range p.jobs {
		_, archived := archivedClaim(p.objects, one.Name)
		if p.objects != nil && !archived && one.ComesBack() && one.source.Manifest != nil && !one.source.Manifest.CreationTimestamp.Time.Before(p.objects.Taken()) {
			p.warnf("PVC %s is newer than backup %s. The objects that use it must come from Git.", one.Name, p.objects.Name)
		}
		if one.Source.IsVolume() && !one.LastWrite {
			p.warnf("An earlier recovery or rollback took PersistentVolume %s from PVC %s. It lacks what was written since, and may be a blank one.", one.From, one.Name)
		}
		if one.Source.IsVolume() && s.Namespace != s.Target {
			p.warnf("PersistentVolume %s moves to namespace %s. It is no copy, and is no longer there for %s/%s.", one.From, s.Target, s.Namespace, one.Name)
		}
		if one.unproven {
			p.warnf("PVC %s was restored, and has not been seen with its data. It is checked again.", one.Name)
		}
	}
}

func (p *Plan) warnOfPods(s situation) {
	for _, pod := range s.pods {
		deleted := slices.ContainsFunc(p.Claims, func(claim *Claim) bool { return slices.Contains(claim.Pods, pod.Name) })
		switch owner := metav1.GetControllerOf(&pod); {
		case !deleted:
		case owner == nil:
			p.warnf("Pod %s is deleted, and has no controller to make it again.", pod.Name)
		case owner.Kind == "Job" && pod.Status.Phase != corev1.PodSucceeded:
			p.warnf("Pod %s is deleted, and Job %s may run it again on the recovered data. If it sets up a blank volume, let it end first.", pod.Name, owner.Name)
		}
	}
	if p.objects == nil {
		return
	}
	leftOut, _ := p.podsThatOverwrite(p.objects)
	if len(leftOut) > 0 {
		p.warnf("Pods of backup %s are left out, as Velero would run a restore hook on, or write files to, a volume that has other bytes. Their controllers make them again.", p.objects.Name)
	}
	for _, pod := range p.podsOf(p.objects) {
		if pod.Bare && slices.Contains(leftOut, pod.Name) {
			p.warnf("Pod %s is left out, and has no controller to make it again.", pod.Name)
		}
	}
}
