package drill

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/drillresults"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// hour counts from the time at which a test's drill starts.
func hour(count int) metav1.Time {
	return metav1.NewTime(time.Unix(0, 0).Add(time.Duration(count) * time.Hour))
}

func backupAt(name string, taken int) *velerov1.Backup {
	return &velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: velerov1.BackupStatus{StartTimestamp: new(hour(taken))}}
}

func boundClaim(namespace, name string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), CreationTimestamp: hour(-100)},
		Spec:       corev1.PersistentVolumeClaimSpec{VolumeName: "volume-of-" + name}, Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
	}
}

// covers is by the names of claims.
type covers map[string]records.Cover

func backupWith(name string, taken int, claims covers) *points.Backup {
	backup := &points.Backup{Backup: backupAt(name, taken), Contents: &archive.Contents{}}
	for claim, cover := range claims {
		backup.Contents.Claims = append(backup.Contents.Claims, archive.Claim{PersistentVolumeClaim: boundClaim("shop", claim), Record: &records.Claim{Cover: cover}})
	}
	backup.Entries = backup.Contents.Entries(backup.Backup, nil, "")
	return backup
}

func narrowed(backup *points.Backup) *points.Backup {
	backup.Spec.LabelSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}
	return backup
}

func TestEveryBackupThatARecoveryWouldUseIsDrilled(t *testing.T) {
	const has, lacks = records.CoverVeleroCSI, records.CoverFailed
	whole := func() *points.Backup { return backupWith("nightly", -9, covers{"orders": has, "uploads": has}) }
	withSecrets := func(backup *points.Backup) *points.Backup {
		backup.Contents.Counts = map[string]map[string]int{"shop": {"secrets": 1}}
		return backup
	}
	for name, test := range map[string]struct {
		newestFirst []*points.Backup
		want        string
	}{
		"the newest":               {[]*points.Backup{backupWith("hourly", -1, covers{"orders": has, "uploads": has}), whole()}, "hourly less [], lost []"},
		"not one that half failed": {[]*points.Backup{backupWith("hourly", -1, covers{"orders": has, "uploads": lacks}), whole()}, "nightly less [], lost []"},
		"one for a newer claim": {
			[]*points.Backup{narrowed(backupWith("hourly", -1, covers{"new": has})), whole()}, "nightly less [], hourly less [], lost []",
		},
		"one for the claims, and one for the objects": {
			[]*points.Backup{narrowed(backupWith("hourly", -1, covers{"orders": has})), withSecrets(backupWith("nightly", -9, covers{"orders": has}))},
			"hourly less [], nightly less [orders], lost []",
		},
		"a claim that only a passed-over backup knows": {
			[]*points.Backup{backupWith("hourly", -1, covers{"orders": has, "uploads": lacks, "new": lacks}), whole()},
			"nightly less [], lost [claim shop/new: backup hourly has no data for it: nothing holds its snapshot any more]",
		},
		"not a claim that comes back only by name": {
			[]*points.Backup{narrowed(backupWith("hourly", -1, covers{"orders": has})), withSecrets(backupWith("nightly", -9, covers{"uploads": has}))},
			"hourly less [], nightly less [uploads], lost []",
		},
		"no claims": {[]*points.Backup{backupWith("hourly", -1, nil), backupWith("nightly", -9, nil)}, "hourly less [], lost []"},
	} {
		t.Run(name, func(t *testing.T) {
			facts := points.Facts{Name: "shop", Backups: test.newestFirst}
			plan, err := points.Choose(facts, points.Wish{})
			require.NoError(t, err)
			got := ""
			for _, from := range sourcesOf(facts, plan) {
				got += fmt.Sprintf("%s less %v, ", from.backup.Name, from.elsewhere)
			}
			require.Equal(t, test.want, got+fmt.Sprint("lost ", []string(unrecoverable(facts, plan))))
		})
	}
}

func TestHowOldABackupMayBe(t *testing.T) {
	const day = 24 * time.Hour
	for name, test := range map[string]struct {
		flag              time.Duration
		annotation        string
		oneOfMany, tooOld bool
	}{
		"no limit":                        {},
		"within it":                       {flag: 2 * day},
		"beyond it":                       {flag: day, tooOld: true},
		"the namespace's own":             {annotation: "1d", tooOld: true},
		"a flag for this namespace alone": {flag: day, annotation: "7d", tooOld: true},
		"a flag for many":                 {flag: day, annotation: "7d", oneOfMany: true},
		"an annotation with a typo":       {flag: day, annotation: "7 dasy", oneOfMany: true, tooOld: true},
	} {
		t.Run(name, func(t *testing.T) {
			d, _ := testDrill()
			d.FromLatest, d.report.MechanismOnly, d.MaxAge, d.oneOfMany = true, false, test.flag, test.oneOfMany
			d.backup, d.namespace = backupAt("nightly", -30), &corev1.Namespace{}
			if test.annotation != "" {
				d.namespace.Annotations = map[string]string{keys.MaxAge: test.annotation}
			}
			var lost losses
			d.judgeAge(&lost)
			require.Equal(t, test.tooOld, len(lost) > 0, lost)
		})
	}
}

func TestAClaimThatTheBackupLacksFailsUnlessThatWasAskedFor(t *testing.T) {
	type claim = corev1.PersistentVolumeClaim
	remade := func(live *claim) { live.UID, live.Spec.VolumeName = "another", "another" }
	had := covers{"orders": records.CoverVeleroCSI}
	for name, test := range map[string]struct {
		inBackup          covers
		edit              func(*claim)
		narrow, byName    bool
		cameLate, older   bool
		problem, wantNote string
	}{
		"it is there":    {inBackup: had},
		"it is not":      {problem: "see the backup's filters"},
		"made since":     {edit: func(live *claim) { live.CreationTimestamp = hour(-1) }, problem: "made after the backup"},
		"bound since":    {inBackup: covers{"orders": records.CoverUnbound}, problem: "had no volume yet"},
		"made anew":      {inBackup: had, edit: remade, problem: "made anew"},
		"recovered":      {inBackup: had, edit: func(live *claim) { remade(live); live.Annotations = map[string]string{keys.Accepted: "true"} }},
		"without data":   {edit: func(live *claim) { live.Status.Phase = corev1.ClaimPending }},
		"only by name":   {inBackup: had, older: true, problem: "only by name"},
		"made meanwhile": {cameLate: true},
		"labelled out":   {edit: func(live *claim) { live.Labels = map[string]string{velerov1.ExcludeFromBackupLabel: "true"} }, wantNote: "as its label"},

		"filtered out of the latest":      {narrow: true, problem: "see the backup's filters"},
		"filtered out of a named backup":  {narrow: true, byName: true, wantNote: "is not proven"},
		"missing from a named, whole one": {byName: true, problem: "see the backup's filters"},
	} {
		t.Run(name, func(t *testing.T) {
			live, backup := boundClaim("shop", "orders"), backupWith("nightly", -9, test.inBackup)
			if test.edit != nil {
				test.edit(live)
			}
			if test.narrow {
				narrowed(backup)
			}
			d, _ := testDrill(live)
			d.FromLatest, d.backup, d.sources = !test.byName, backup.Backup, []source{{backup: backup.Backup, contents: backup.Contents}}
			if test.older {
				d.onlyByName = []points.Claim{{Name: live.Name, Source: points.Source{Kind: points.FromBackup, Backup: backup.Backup}}}
			}
			if !test.cameLate {
				d.claimsAtStart = []claim{*live}
			}
			var lost losses
			require.NoError(t, d.findMissing(t.Context(), &lost))
			require.Equal(t, test.problem != "", len(lost) > 0, lost)
			require.Contains(t, lost.Error(), test.problem)
			require.Equal(t, test.wantNote != "", len(d.report.Notes) > 0)
			require.Contains(t, fmt.Sprint(d.report.Notes), test.wantNote)
		})
	}
}

func TestWhichNamespacesAreDrilled(t *testing.T) {
	namespace := func(name string, set labels.Set) *corev1.Namespace {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: set}}
	}
	out := labels.Set{velerov1.ExcludeFromBackupLabel: "true"}
	cache := boundClaim("cache", "pages")
	cache.Labels = out
	d, _ := testDrill(
		namespace("shop", labels.Set{"tier": "gold"}), boundClaim("shop", "orders"), namespace("blog", nil), boundClaim("blog", "posts"),
		namespace("velero", nil), boundClaim("velero", "bucket"), namespace(scratch, out), boundClaim(scratch, "orders"), namespace("cache", labels.Set{"tier": "tin"}), cache,
	)
	var summary Summary
	names, err := summary.choose(t.Context(), d.client, "velero", nil)
	require.NoError(t, err)
	require.Equal(t, []string{"blog", "shop"}, names)
	require.Equal(t, []Skipped{{"cache", "no data to back up"}, {scratch, "labelled velero.io/exclude-from-backup"}, {"velero", "Velero's own"}}, summary.Skipped)

	names, _ = summary.choose(t.Context(), d.client, "velero", labels.Set{"tier": "gold"}.AsSelector())
	require.Equal(t, []string{"shop"}, names)
	_, err = summary.choose(t.Context(), d.client, "velero", labels.Set{"tier": "tin"}.AsSelector())
	require.ErrorContains(t, err, "nothing is proven")
	_, err = summary.choose(t.Context(), d.client, "velero", labels.Set{"tier": "glod"}.AsSelector())
	require.EqualError(t, err, "no namespace has the labels tier=glod")
}

func TestOnlyAResultThatSaysSomethingIsKept(t *testing.T) {
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	for name, test := range map[string]struct {
		err               error
		edit              func(*drill)
		interrupted, kept bool
	}{
		"a loss":                    {err: losses{"the password is sesame"}, kept: true},
		"an error":                  {err: errUnreachable, kept: true},
		"an interruption":           {err: errUnreachable, interrupted: true},
		"a loss, then Ctrl-C":       {err: losses{"gone"}, interrupted: true, kept: true},
		"a mistyped namespace":      {err: losses{"no backup"}, edit: func(d *drill) { d.namespace = nil }},
		"a mistyped backup":         {err: errUnreachable, edit: func(d *drill) { d.FromBackup = "mnoday" }},
		"a namespace that has gone": {edit: func(d *drill) { d.namespace, d.sources = nil, []source{{contents: &archive.Contents{}}} }, kept: true},
		"not wanted":                {edit: func(d *drill) { d.KeepResult = false }},
	} {
		t.Run(name, func(t *testing.T) {
			d, _ := testDrill()
			d.KeepResult, d.namespace, d.report.Ended = true, &corev1.Namespace{}, hour(1).Time
			if test.edit != nil {
				test.edit(d)
			}
			d.report.record("verify", 0, test.err)
			d.keepResult(map[bool]context.Context{false: t.Context(), true: interrupted}[test.interrupted])
			history, err := drillresults.Read(t.Context(), d.client, "velero")
			require.NoError(t, err)
			_, kept := history.Last("shop")
			require.Equal(t, test.kept, kept)
			require.NotContains(t, fmt.Sprint(history), "sesame")
		})
	}
}

func TestADrillOfSeveralBackupsMustRunItsCheckOnOne(t *testing.T) {
	d, _ := testDrill()
	d.sources = []source{{backup: backupAt("hourly", -1)}, {backup: backupAt("nightly", -9)}}
	d.backup = d.sources[0].backup
	require.True(t, d.anotherSourceMayRunACheck())
	d.backup, d.report.Checks = d.sources[1].backup, []Check{{Claim: "orders"}}
	require.False(t, d.anotherSourceMayRunACheck())
	d.report.Checks[0].Pod = "db-0"
	require.True(t, d.anotherSourceMayRunACheck())
}
