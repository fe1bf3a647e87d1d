package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// groupLabel is the key of the label that puts claims in a group. From 1.17, Velero fills in its server's default.
func (s *Session) groupLabel() string {
	return cmp.Or(s.backup.Spec.VolumeGroupSnapshotLabelKey, velerov1.DefaultVGSLabelKey)
}

// takenGroup is what became of the claims that share a label value. Without members, each is cut by itself.
type takenGroup struct {
	snapshots.GroupCut
	// unfinished says that its VolumeGroupSnapshot is still there, so that each member needs an operation.
	unfinished bool
	// warned says that the backup has said already that they are not from one instant.
	warned bool
	// cutAlone counts those that were no members after all.
	cutAlone *atomic.Int32
}

// memberOfGroup returns a claim's snapshot if the claim is cut as part of a group. The first of the claims cuts them all.
func (s *Session) memberOfGroup(ctx context.Context, wanted wantedCut) (taken takenSnapshot, isMember bool) {
	claim := wanted.claim
	value := claim.Labels[s.groupLabel()]
	if value == "" {
		return taken, false
	}
	group, _ := s.groups.Get(client.ObjectKey{Namespace: claim.Namespace, Name: value}, func() (takenGroup, error) {
		taken := s.takeGroup(ctx, claim.Namespace, value)
		taken.cutAlone = &atomic.Int32{}
		return taken, nil
	})
	member, found := group.Members[claim.Name]
	if !found || *member.Content.Spec.Source.VolumeHandle != wanted.volume.Spec.CSI.VolumeHandle {
		hasCompany := group.cutAlone.Add(1) > 1 || len(group.Members) > 0
		if hasCompany && !group.warned {
			s.logIn(claim.Namespace).Warnf("%s is not from the same instant as the rest of group %s: a claim changed, or could not be read, when the group was due. Back up again", kube.Name(claim), value)
		}
		return taken, false
	}
	taken.storage = s.completeRecord(ctx, wanted, group.Storage(claim.Name, wanted.cluster))
	if group.unfinished {
		taken.operation = upload{claim.Namespace, claim.Name, member.Snapshot.Name, member.Content.Name, holds.AnchorName(s.hold.ID, taken.storage), group.Snapshot.Name}.String()
	}
	return taken, true
}

// takeGroup warns if the claims should be a group, and cannot.
func (s *Session) takeGroup(ctx context.Context, namespace, value string) takenGroup {
	log := s.logIn(namespace)
	facts, err := s.gatherGroup(ctx, namespace, value)
	if err != nil {
		log.Warnf("The claims of namespace %s with the label %s=%s are snapshotted one by one, and are not from one instant: %v", namespace, s.groupLabel(), value, err)
		return takenGroup{warned: true}
	}
	names := strings.Join(facts.withData(), ", ")
	together, obstacle := decideGroup(facts)
	var cut snapshots.GroupCut
	if together {
		cut, err = s.cutGroup(ctx, namespace, value, facts.claims)
	} else if obstacle != "" {
		err = errors.New(obstacle)
	}
	if err != nil {
		log.Warnf("%s are snapshotted one by one, and are not from one instant, though they have the label %s=%s: %v", names, s.groupLabel(), value, err)
	}
	if err != nil || !together {
		return takenGroup{warned: err != nil}
	}
	if s.wasCutBeforeRestart(ctx, cut) {
		log.Warnf("%s may not be from one instant: the plugin was restarted during this backup, and took their group twice. Back up again", names)
	}
	log.Infof("%s are in group snapshot %s, which this backup holds", names, holds.HandleOf(cut.Content).ID)
	finish := func() {
		if err := s.cutter.FinishGroup(ctx, cut); err != nil {
			log.Warnf("%s are in this backup, but their temporary VolumeGroupSnapshot was not removed: %v", names, err)
		}
	}
	switch {
	case s.finalizing():
	case !cut.Ready():
		return takenGroup{GroupCut: cut, unfinished: true}
	case !facts.limited && s.anyBetweenHooks(ctx, facts.claims):
		s.finishing.later(namespace, cut.Snapshot.Name, finish)
		return takenGroup{GroupCut: cut, unfinished: true}
	}
	finish()
	return takenGroup{GroupCut: cut}
}

func (s *Session) anyBetweenHooks(ctx context.Context, claims []labelledClaim) bool {
	return slices.ContainsFunc(claims, func(one labelledClaim) bool { return s.betweenHooks(ctx, one.claim) })
}

// wasCutBeforeRestart reports whether an earlier plugin process may have recorded one of a group's claims. In doubt, it has.
func (s *Session) wasCutBeforeRestart(ctx context.Context, cut snapshots.GroupCut) bool {
	if settings, err := s.settings(); err == nil && !settings.restarted {
		return false
	}
	standings, err := s.Ledger.Survey(ctx, nil)
	return err != nil || slices.ContainsFunc(standings, func(standing holds.Standing) bool {
		item := standing.Item(nil)
		_, isMember := cut.Members[item.Name]
		ofThisBackup := slices.ContainsFunc(item.Holds, func(hold holds.HoldInfo) bool { return hold.ID == s.hold.ID })
		return isMember && item.OfClaim && item.Namespace == cut.Snapshot.Namespace && ofThisBackup && item.Group != holds.HandleOf(cut.Content).ID
	})
}

// gatherGroup reads the claims live, as the snapshot controller will.
func (s *Session) gatherGroup(ctx context.Context, namespace, value string) (groupFacts, error) {
	facts := groupFacts{veleroKnowsGroups: s.backup.Spec.VolumeGroupSnapshotLabelKey != ""}
	claims, err := kube.ListAll(ctx, s.Client, func(list *corev1.PersistentVolumeClaimList) []corev1.PersistentVolumeClaim { return list.Items },
		client.InNamespace(namespace), client.MatchingLabels{s.groupLabel(): value})
	if err != nil {
		return facts, fmt.Errorf("listing them: %w", err)
	}
	gatherer, err := s.gatherer(ctx, namespace)
	if err != nil {
		return facts, err
	}
	facts.claims = make([]labelledClaim, len(claims))
	kube.Each(s.Config.Concurrency, len(claims), func(i int) error {
		claim := &claims[i]
		one := labelledClaim{claim: claim, plan: s.planFor(ctx, claim, false), leftOut: filters.LabelledOut(claim) || claim.DeletionTimestamp != nil}
		for _, pod := range gatherer.Pods(claim) {
			one.pods, one.hooked = append(one.pods, pod.Name), one.hooked || s.hasHooks(pod)
		}
		facts.claims[i] = one
		return nil
	})
	slots := s.slotsIn(ctx, namespace)
	facts.room, facts.limited = slots.room, slots.limited
	found, _ := s.surveyOf(namespace) // The carrier reports the error.
	facts.othersNeedRoom = found == nil || len(found.claims) > len(claims)
	return facts, nil
}

func (s *Session) cutGroup(ctx context.Context, namespace, value string, claims []labelledClaim) (snapshots.GroupCut, error) {
	request := snapshots.GroupRequest{Namespace: namespace, LabelKey: s.groupLabel(), LabelValue: value, Volumes: map[string]string{}}
	var annotations []map[string]string
	for _, one := range claims {
		request.Volumes[one.claim.Name], annotations = one.plan.volume.Spec.CSI.VolumeHandle, append(annotations, one.claim.Annotations)
	}
	classes, err := snapshots.ListGroupClasses(ctx, s.Client)
	if kube.NotServed(err) {
		return snapshots.GroupCut{}, errors.New("this cluster has no VolumeGroupSnapshot CRDs. Install them, and turn group snapshots on in the snapshot controller and the driver")
	}
	if err != nil {
		return snapshots.GroupCut{}, err
	}
	driver := claims[0].plan.volume.Spec.CSI.Driver
	request.Class, err = classes.Choose(driver, annotations, s.backup.Annotations)
	if err != nil {
		return snapshots.GroupCut{}, err
	}
	betweenHooks := s.anyBetweenHooks(ctx, claims)
	cutter := s.cutterFor(namespace, "Group "+namespace+"/"+value, cutSlots{}, betweenHooks)
	// Each claim's own turn reports what is wrong with the classes.
	singleClasses, _ := s.classes()
	traits := singleClasses.Traits(records.Storage{Driver: driver})
	cutter.UntilReady = traits.TakenWhenReady && betweenHooks
	for _, one := range claims {
		if traits.NeedVolume {
			s.holdVolume(ctx, namespace, kube.Name(one.claim), one.plan.volume.Name)
		}
	}
	return cutter.CutGroup(ctx, request)
}

// finishGroupUpload returns what a group whose member is ready still waits for. The first operation that finds it ready finishes it.
func (s *Session) finishGroupUpload(ctx context.Context, u upload) (waitingFor string) {
	cut, err := s.cutter.FindGroupCut(ctx, u.namespace, u.group)
	switch {
	case err != nil:
		return err.Error()
	case cut.Snapshot == nil:
		return ""
	case !cut.Ready():
		return "storage is making the rest of its group ready"
	}
	if err := s.cutter.FinishGroup(ctx, cut); err != nil {
		return err.Error()
	}
	return ""
}
