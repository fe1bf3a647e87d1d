package recovery

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// operate makes the Cluster db with a UID, and blank claims that it controls.
func (s *story) operate(uid types.UID, claims ...string) *story {
	for _, name := range claims {
		s.create(name).live(name).OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Cluster", Name: "db", UID: uid, Controller: new(true)}}
	}
	application := swap.Application{Name: "db"}
	application.Group, application.Kind = "example.com", "Cluster"
	s.applications = map[swap.Application]types.UID{application: uid}
	return s
}

func TestWhichClaimsComeBackWithTheirOwner(t *testing.T) {
	database := func(others covers) *story {
		return newStory().operate("first", "db-1", "db-2").backUp("monday", others)
	}
	// beingDeleted is a claim that a pod keeps from going.
	beingDeleted := func(s *story) {
		claim := s.live("db-2")
		s.lose("db-2", "db-2")
		claim.DeletionTimestamp, s.facts.Live = &metav1.Time{}, append(s.facts.Live, claim)
	}
	for name, c := range map[string]struct {
		story *story
		// owners has "claim<UID" for each claim that is made with an owner. says is among the warnings.
		owners, says string
	}{
		"the Cluster went too":              {story: database(nil).lose("db-1 db-2").operate("")},
		"it outlived its claims":            {story: database(nil).lose("db-1 db-2", "db-1", "db-2"), owners: "db-1<first db-2<first"},
		"which only a backup has":           {story: database(nil).lose("", "db-1", "db-2"), owners: "db-1<first db-2<first"},
		"one is being deleted":              {story: database(nil).then(beingDeleted), owners: "db-2<first"},
		"it was scaled down":                {story: database(nil).lose("db-2", "db-2"), says: "without their owner, Cluster db, so its operator may not use them: db-2."},
		"GitOps made it anew, half way":     {story: database(nil).lose("db-1 db-2").operate("second", "db-1"), owners: "db-1<second db-2<second", says: "Cluster db is not the one that had these PVCs"},
		"and its operator has not seen it":  {story: database(nil).lose("db-1 db-2").create().operate("second"), says: "may not use them: db-1, db-2."},
		"only a Restore can bring the data": {story: database(covers{"db-2": records.CoverNative}).lose("", "db-1", "db-2"), owners: "db-1<first", says: "may not use them: db-2."},
	} {
		t.Run(name, func(t *testing.T) {
			plan := c.story.plan(t)
			require.Equal(t, Planned, plan.Result, plan.Problems)
			var owners []string
			for _, one := range plan.swaps() {
				for _, owner := range one.Claim.OwnerReferences {
					owners = append(owners, one.Claim.Name+"<"+string(owner.UID))
				}
			}
			require.Equal(t, c.owners, strings.Join(owners, " "))
			said := strings.Join(plan.Warnings, "\n")
			require.Contains(t, said, c.says)
			require.Equal(t, c.says != "", strings.Contains(said, "Cluster db"), said)
		})
	}
}

func TestAnOperatorsClaimsComeFromOneMoment(t *testing.T) {
	database := func() *story { return newStory().operate("first", "db-1", "db-2").backUp("monday", nil) }
	require.Equal(t, "planned, objects monday, db-1 create restored monday, db-2 create restored monday", summary(database().lose("db-2").operate("").plan(t)))
	require.Equal(t, Refused, database().lose("", "db-1").plan(t).Result)
	require.Equal(t, Planned, database().lose("", "db-1").asks(points.Wish{MixMoments: true}).plan(t).Result)
}

func TestAJobThatWouldRunAgainOnRecoveredDataIsNamed(t *testing.T) {
	s := shop().lose("orders").create("orders").run("init-x", "orders")
	s.pods[0].OwnerReferences = []metav1.OwnerReference{{Kind: "Job", Name: "init", Controller: new(true)}}
	require.Contains(t, strings.Join(s.plan(t).Warnings, "\n"), "Job init may run it again on the recovered data")
	s.pods[0].Status.Phase = "Succeeded"
	require.NotContains(t, strings.Join(s.plan(t).Warnings, "\n"), "Job init")
}

func TestAnOperatorThatIsAtWorkMakesItsOwnPods(t *testing.T) {
	database := func() *story {
		s := newStory().operate("first", "db-1").create("uploads").run("db-1", "db-1").run("web", "uploads")
		s.pods[0].OwnerReferences = s.live("db-1").OwnerReferences
		return s.backUp("monday", nil)
	}
	leftOut := func(s *story) []string {
		plan := s.plan(t)
		names, _ := plan.podsLeftOut(plan.objects)
		return names
	}
	require.Equal(t, []string{"db-1"}, leftOut(database().lose("db-1", "db-1")))
	require.Equal(t, []string{"db-1"}, leftOut(database().lose("uploads", "uploads")), "it may be hibernating")
	require.Empty(t, leftOut(database().lose("db-1 uploads").operate("")))
}

func TestAnOwnerThatMayNotBeReadIsNamed(t *testing.T) {
	s := newStory().operate("first", "db-1").backUp("monday", nil).lose("db-1").operate("")
	s.unreadApplications = slices.Collect(maps.Keys(s.applications))
	require.Contains(t, strings.Join(s.plan(t).Warnings, "\n"), "may not get Cluster db")
}
