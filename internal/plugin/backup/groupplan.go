package backup

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// labelledClaim is a claim that has a group's label.
type labelledClaim struct {
	claim *corev1.PersistentVolumeClaim
	plan  plan
	// leftOut says that a label keeps it out of the backup.
	leftOut bool
	// pods names the pods that mount it, and hooked says that one of them has backup hooks.
	pods   []string
	hooked bool
}

func (l labelledClaim) isCut() bool { return !l.leftOut && l.plan.action == takeSnapshot }

func (l labelledClaim) hasData() bool {
	return !l.leftOut && (l.plan.action != recordOnly || l.plan.record.Cover.ByVelero())
}

// groupFacts is all that decideGroup knows of the claims that share a value of the group label.
type groupFacts struct {
	claims []labelledClaim
	// veleroKnowsGroups says that Velero runs the hooks of all their pods around them, as it does from 1.17.
	veleroKnowsGroups bool
	// room is how many more VolumeSnapshots the namespace may have, if limited.
	room    int
	limited bool
	// othersNeedRoom says that the namespace has more claims. A group keeps its VolumeSnapshots until it is ready.
	othersNeedRoom bool
}

// withData names the claims that should be from one instant.
func (f groupFacts) withData() []string {
	var names []string
	for _, one := range f.claims {
		if one.hasData() {
			names = append(names, one.claim.Namespace+"/"+one.claim.Name)
		}
	}
	return names
}

// decideGroup says whether claims are cut as one group. If not, obstacle says why, or is "" if that loses nothing.
// A VolumeGroupSnapshot takes every claim that has the label, so one that must not be snapshotted stands in the way.
func decideGroup(facts groupFacts) (together bool, obstacle string) {
	if len(facts.withData()) < 2 {
		return false, ""
	}
	var drivers []string
	for _, one := range facts.claims {
		if !one.isCut() {
			return false, fmt.Sprintf("%s has their label, and %s. Take the label off it", one.claim.Name, whyNotCut(one))
		}
		if driver := one.plan.volume.Spec.CSI.Driver; !slices.Contains(drivers, driver) {
			drivers = append(drivers, driver)
		}
	}
	hooked := slices.ContainsFunc(facts.claims, func(one labelledClaim) bool { return one.hooked })
	samePods := !slices.ContainsFunc(facts.claims, func(one labelledClaim) bool { return !slices.Equal(one.pods, facts.claims[0].pods) })
	needed := len(facts.claims)
	if facts.othersNeedRoom {
		needed++
	}
	switch {
	case len(drivers) > 1:
		return false, "a group has one driver, and they have " + strings.Join(drivers, " and ") + ". Give each driver's claims a label value of their own"
	case hooked && !samePods && !facts.veleroKnowsGroups:
		return false, "they belong to different pods, and this Velero runs the hooks of one pod at a time. Upgrade it to 1.17 or later"
	case facts.limited && facts.room < needed:
		return false, fmt.Sprintf("with a group, the backup needs %d VolumeSnapshots at once, and the namespace's quota has room for %d. Raise the quota", needed, facts.room)
	}
	return true, ""
}

func whyNotCut(one labelledClaim) string {
	record := one.plan.record
	switch {
	case one.leftOut:
		return "is left out of this backup"
	case one.claim.Status.Phase != corev1.ClaimBound:
		return "is not bound"
	case record.Cover.ByVelero():
		return "is backed up by Velero's own means (" + string(record.Cover) + ")"
	}
	return "gets no snapshot (" + cmp.Or(record.Reason, string(record.Cover)) + ")"
}
