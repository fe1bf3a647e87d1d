package backup

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/pkg/records"
)

func TestClaimsAreCutAsAGroupOnlyIfAllOfThemCanBe(t *testing.T) {
	labelled := func(name string, edit func(*labelledClaim)) labelledClaim {
		one := labelledClaim{claim: &corev1.PersistentVolumeClaim{}, plan: record(records.CoverHoldfast, ""), pods: []string{"db-0"}}
		one.claim.Name, one.claim.Status.Phase = name, corev1.ClaimBound
		one.plan.action, one.plan.volume = takeSnapshot, &corev1.PersistentVolume{}
		one.plan.volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "rbd"}
		if edit != nil {
			edit(&one)
		}
		return one
	}
	data, wal := labelled("data", nil), labelled("wal", nil)
	pending := labelled("spare", func(c *labelledClaim) {
		c.claim.Status.Phase, c.plan = corev1.ClaimPending, record(records.CoverUnbound, "")
	})
	ofHookedPod := labelled("wal", func(c *labelledClaim) { c.pods, c.hooked = []string{"db-1"}, true })
	type claims = []labelledClaim
	for name, test := range map[string]struct {
		facts    groupFacts
		together bool
		obstacle string
	}{
		"two claims":              {facts: groupFacts{claims: claims{data, wal}}, together: true},
		"one claim":               {facts: groupFacts{claims: claims{data}}},
		"one claim has data":      {facts: groupFacts{claims: claims{data, pending}}},
		"a third is not bound":    {facts: groupFacts{claims: claims{data, wal, pending}}, obstacle: "spare has their label, and is not bound"},
		"a third is left out":     {facts: groupFacts{claims: claims{data, wal, labelled("cache", func(c *labelledClaim) { c.leftOut = true })}}, obstacle: "cache has their label, and is left out"},
		"one is copied by Velero": {facts: groupFacts{claims: claims{data, labelled("wal", func(c *labelledClaim) { c.plan = record(records.CoverFileSystem, "") })}}, obstacle: "(file-system)"},
		"two drivers":             {facts: groupFacts{claims: claims{data, labelled("wal", func(c *labelledClaim) { c.plan.volume.Spec.CSI.Driver = "ebs" })}}, obstacle: "they have rbd and ebs"},
		"two pods' hooks":         {facts: groupFacts{claims: claims{data, ofHookedPod}, veleroKnowsGroups: true}, together: true},
		"those on an old Velero":  {facts: groupFacts{claims: claims{data, ofHookedPod}}, obstacle: "one pod at a time"},
		"a quota with room":       {facts: groupFacts{claims: claims{data, wal}, limited: true, room: 2}, together: true},
		"no room beside it":       {facts: groupFacts{claims: claims{data, wal}, limited: true, room: 2, othersNeedRoom: true}, obstacle: "needs 3 VolumeSnapshots"},
		"a quota without":         {facts: groupFacts{claims: claims{data, wal}, limited: true, room: 1}, obstacle: "has room for 1"},
	} {
		t.Run(name, func(t *testing.T) {
			together, obstacle := decideGroup(test.facts)
			require.Equal(t, test.together, together)
			require.Equal(t, test.obstacle == "", obstacle == "", obstacle)
			require.Contains(t, obstacle, test.obstacle)
		})
	}
}
