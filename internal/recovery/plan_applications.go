package recovery

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
)

// readApplications finds out which of the custom resources that controlled the chosen claims are in the target now.
func (r *Recoverer) readApplications(ctx context.Context, s *situation) error {
	s.applications = map[swap.Application]types.UID{}
	for _, chosen := range s.chosen.Claims {
		application, ref := swap.ApplicationOf(chosen.Manifest)
		if _, read := s.applications[application]; ref == nil || read || s.targetIsGone() {
			continue
		}
		live := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: ref.APIVersion, Kind: ref.Kind}}
		err := r.Client.Get(ctx, client.ObjectKey{Namespace: s.Target, Name: ref.Name}, live)
		if err != nil && !kube.NotServed(err) && !apierrors.IsForbidden(err) {
			return fmt.Errorf("reading %s, which owned PVC %s: %w", application, chosen.Name, err)
		}
		if apierrors.IsForbidden(err) {
			s.unreadApplications = append(s.unreadApplications, application)
		}
		s.applications[application] = ""
		if err == nil && live.DeletionTimestamp == nil {
			s.applications[application] = live.UID
		}
	}
	return nil
}

// planApplications decides which claims come back with their owner. An operator may adopt claims only when it first sees
// its custom resource, so one that is there already would never use a claim without an owner.
// A claim whose custom resource is gone gets none: a Restore brings that after the claim, and the operator adopts.
func (p *Plan) planApplications(s situation) {
	for _, application := range s.unreadApplications {
		p.warnf("This account may not get %s. If that still exists, its PVCs come back without their owner, and its operator may not use them. Use an account that may.", application)
	}
	for _, chosen := range s.chosen.Claims {
		if application, _ := swap.ApplicationOf(chosen.Manifest); s.applications[application] != "" {
			p.operated = append(p.operated, chosen.Name)
		}
	}
	var applications []swap.Application
	jobs := map[swap.Application][]*job{}
	for _, one := range p.jobs {
		application, _ := swap.ApplicationOf(one.source.Manifest)
		if !one.ComesBack() || s.applications[application] == "" {
			continue
		}
		if jobs[application] == nil {
			applications = append(applications, application)
		}
		jobs[application] = append(jobs[application], one)
	}
	for _, application := range applications {
		p.planApplication(s, application, jobs[application])
	}
}

func (p *Plan) planApplication(s situation, application swap.Application, jobs []*job) {
	uid := s.applications[application]
	has := slices.DeleteFunc(slices.Clone(s.facts.Live), func(claim *corev1.PersistentVolumeClaim) bool {
		ofClaim, _ := swap.ApplicationOf(claim)
		return ofClaim != application
	})
	keepsOthers := slices.ContainsFunc(has, func(claim *corev1.PersistentVolumeClaim) bool {
		one := p.job(claim.Name)
		return one == nil || !one.ComesBack()
	})
	var ownerless []string
	madeAnew := false
	for _, one := range jobs {
		_, ref := swap.ApplicationOf(one.source.Manifest)
		// A namesake without claims may be one that its operator has yet to see.
		takesOwnedClaims := ref.UID == uid || len(has) > 0
		madeAnew = madeAnew || ref.UID != uid && !keepsOthers
		// If it has gone on without the claim, as after a scale-down, its operator would delete that again.
		missesClaim := !keepsOthers || slices.Contains(has, s.live(one.Name))
		if takesOwnedClaims && missesClaim && one.swap == nil {
			// A Restore drops owners.
			one.swap = one.newSwap(s.Target)
		}
		if !takesOwnedClaims || !missesClaim || one.swap == nil {
			ownerless = append(ownerless, one.Name)
			continue
		}
		ref.UID = uid
		one.swap.Claim.OwnerReferences = []metav1.OwnerReference{*ref}
	}
	if madeAnew {
		p.warnf("%s is not the one that had these PVCs. Its operator may choose another primary, or set a PVC up as if it were blank. "+
			"It is safer to stop whatever makes %[1]s, delete it, and run this again: the operator then starts from the PVCs.", application)
	}
	if len(ownerless) > 0 {
		p.warnf("These PVCs come back without their owner, %s, so its operator may not use them: %s.", application, strings.Join(ownerless, ", "))
	}
}

// isLeftToItsOperator reports whether a backup's pod is one that an operator is making already. Restored, it would have no owner,
// and keep the operator from making one of that name. A claim that the Restore brings may need the pod for its files.
func (p *Plan) isLeftToItsOperator(pod archive.Pod, backup *points.Backup) bool {
	isOperated := func(claim string) bool { return slices.Contains(p.operated, claim) }
	isRestored := func(claim string) bool {
		one := p.job(claim)
		return one != nil && one.isRestoredFrom(backup.Backup)
	}
	return !pod.Bare && slices.ContainsFunc(pod.Claims, isOperated) && !slices.ContainsFunc(pod.Claims, isRestored)
}
