package report

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/drillresults"
	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
)

var now = time.Date(2026, 4, 12, 12, 0, 0, 0, time.UTC)

// provenShop has a backup and a drill from last night.
func provenShop() evidence {
	e := evidence{schedules: []string{"nightly"}, drills: []drillresults.Result{{Outcome: drillresults.Passed, Ended: now.Add(-9 * time.Hour)}}, now: now}
	e.Namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-100 * day))}}
	e.Claims.Count = 2
	e.Whole = &velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Name: "last"}, Status: velerov1.BackupStatus{StartTimestamp: new(metav1.NewTime(now.Add(-10 * time.Hour)))}}
	return e
}

func TestHowANamespaceIsGraded(t *testing.T) {
	uncovered := func(e *evidence, since time.Duration) {
		e.Uncovered.Count, e.UncoveredNames, e.UncoveredSince = 1, []string{"uploads"}, now.Add(-since)
	}
	ownBackup := drillresults.Result{Outcome: drillresults.Passed, MechanismOnly: true, Ended: now}
	for name, c := range map[string]struct {
		edit  func(*evidence)
		grade Grade
		says  string
	}{
		"all is well":                    {func(*evidence) {}, Proven, ""},
		"no claims, and no drill":        {func(e *evidence) { e.Claims.Count, e.drills = 0, nil }, BackedUp, ""},
		"a claim without a backup":       {func(e *evidence) { uncovered(e, 2*day) }, AtRisk, "the data of PVC uploads."},
		"which is new":                   {func(e *evidence) { uncovered(e, time.Hour) }, Attention, "uploads yet"},
		"and has no Schedule to wait on": {func(e *evidence) { uncovered(e, time.Hour); e.schedules = nil }, AtRisk, "uploads."},
		"or may be in an unread backup":  {func(e *evidence) { uncovered(e, 2*day); e.Unreadable = []*velerov1.Backup{e.Whole} }, Unknown, "last could not be read"},
		"a backup that is too old":       {func(e *evidence) { e.MaxAge = time.Hour }, AtRisk, "10h old, and may be 1h"},
		"an old one, and no limit":       {func(e *evidence) { e.now = now.Add(9 * day) }, Attention, "9d old"},
		"no whole backup":                {func(e *evidence) { e.Whole = nil }, Attention, "no whole backup"},
		"and a limit":                    {func(e *evidence) { e.Whole, e.MaxAge = nil, day }, AtRisk, "every 1d"},
		"a limit that does not parse":    {func(e *evidence) { e.MaxAgeErr = errors.New("soon") }, Attention, "soon"},
		"a paused Schedule":              {func(e *evidence) { e.schedules, e.whyNoSchedule = nil, []string{"it is paused"} }, Attention, "paused"},
		"no drill":                       {func(e *evidence) { e.drills = nil }, Attention, "No drill"},
		"drills that cannot be read":     {func(e *evidence) { e.drills, e.drillsUnknown = nil, true }, Unknown, "drills"},
		"only a drill of its own backup": {func(e *evidence) { e.drills[0] = ownBackup }, Attention, "of their own"},
		"a drill that could not finish":  {func(e *evidence) { e.drills[0].Outcome = drillresults.Errored }, Attention, "proved nothing"},
		"a drill long ago":               {func(e *evidence) { e.drills[0].Ended = now.Add(-40 * day) }, Attention, "40d ago"},
		"a failed drill, and then one of its own backup": {func(e *evidence) {
			e.drills = []drillresults.Result{ownBackup, {Outcome: drillresults.Failed, Reason: drillresults.CheckFailed}}
		}, AtRisk, "check of the restored data failed"},
		"all claims labelled out":    {func(e *evidence) { e.Excluded.Count = 2 }, LeftOut, "all its PVCs"},
		"deleted":                    {func(e *evidence) { e.Namespace = nil }, Deleted, "deleted"},
		"with its only copy to lose": {func(e *evidence) { e.Namespace, e.TrashDeadline = nil, now.Add(day) }, AtRisk, "On 2026-04-13 12:00 UTC the trash"},
	} {
		e := provenShop()
		c.edit(&e)
		got, concerns := grade(e)
		require.Equal(t, c.grade, got, name)
		if c.says == "" {
			require.Empty(t, concerns, name)
		} else {
			require.Contains(t, concerns[0].Message, c.says, name)
		}
	}
}

func TestTheWorstComeFirst(t *testing.T) {
	all := []Namespace{
		{Name: "a", Grade: Proven}, {Name: "b", Grade: AtRisk, WithoutBackup: &protection.Amount{Bytes: 1}}, {Name: "c", Grade: Attention},
		{Name: "d", Grade: AtRisk, WithoutBackup: &protection.Amount{Bytes: 2}}, {Name: "e", Grade: Unknown},
	}
	sortWorstFirst(all)
	order := ""
	for _, namespace := range all {
		order += namespace.Name
	}
	require.Equal(t, "dbeca", order)
}

func TestThePageKeepsEveryNameText(t *testing.T) {
	const text = `"><script src="//x">alert(1)</script>`
	report := &Report{Title: text, Cluster: text, VeleroNamespace: text, Version: text, Made: now, Warnings: []string{text}, Namespaces: []Namespace{{
		Name: text, Exists: true, Grade: AtRisk, Concerns: []Concern{{AtRisk, text}}, WholeBackup: text, Schedules: []string{text}, Notes: []string{text},
		Points: []points.Point{{Kind: text, Name: text, Time: now, Claims: []string{text}, Lacks: []points.Lack{{What: text, Why: text}}}},
		Drills: []drillresults.Result{{Outcome: text, Backup: text, Step: text, Ended: now, RecoverySeconds: 61.4}},
	}}}
	var page strings.Builder
	require.NoError(t, report.WriteHTML(&page))
	require.Contains(t, page.String(), "&lt;script src=&#34;//x&#34;&gt;")
	require.Contains(t, page.String(), "1m1s")
	require.NotRegexp(t, `<(script|link|img|iframe)|src="|href="[^#]|url\(|@import|ZgotmplZ`, page.String())
}

func TestATimelineHasWhatFallsOnIt(t *testing.T) {
	at := func(ages ...time.Duration) (xs []string) {
		var all []points.Point
		for _, age := range ages {
			all = append(all, points.Point{Time: now.Add(-age)})
		}
		for _, placed := range newAxis(&Report{Made: now, Namespaces: []Namespace{{Points: all}}}).Place(pointMarks(all)) {
			xs = append(xs, placed.X)
		}
		return xs
	}
	require.Equal(t, []string{"9.00%", "53.50%", "98.00%"}, at(-time.Minute, 12*time.Hour, day))
	require.Equal(t, []string{"53.50%"}, at(16*day, 90*day))
}
