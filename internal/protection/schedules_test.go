package protection

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

func TestWhichSchedulesCoverANamespace(t *testing.T) {
	type edit = func(*ScheduleFacts, *velerov1.Schedule)
	selecting := func(_ *ScheduleFacts, s *velerov1.Schedule) {
		s.Spec.Template.LabelSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}
	}
	noSnapshots := func(_ *ScheduleFacts, s *velerov1.Schedule) { s.Spec.Template.SnapshotVolumes = new(false) }
	noClaims := func(f *ScheduleFacts, _ *velerov1.Schedule) { f.Claims = nil }
	backedUpByIt := func(f *ScheduleFacts, _ *velerov1.Schedule) {
		f.Backups = []*points.Backup{{
			Backup:   &velerov1.Backup{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{velerov1.ScheduleNameLabel: "nightly"}}},
			Contents: &archive.Contents{Claims: []archive.Claim{{}}}, Entries: []archive.Entry{{Cover: records.CoverFileSystem}},
		}}
	}
	including := func(included string, excluded ...string) edit {
		return func(_ *ScheduleFacts, s *velerov1.Schedule) {
			s.Spec.Template.IncludedNamespaces, s.Spec.Template.ExcludedNamespaces = []string{included}, excluded
		}
	}
	for name, c := range map[string]struct {
		edits []edit
		want  string
	}{
		"of all namespaces":      {nil, "nightly"},
		"by a glob":              {[]edit{including("sh*")}, "nightly"},
		"of another":             {[]edit{including("bank")}, ""},
		"that excludes it":       {[]edit{including("*", "shop")}, ""},
		"paused":                 {[]edit{func(_ *ScheduleFacts, s *velerov1.Schedule) { s.Spec.Paused = true }}, "Schedule nightly is paused"},
		"refused by Velero":      {[]edit{func(_ *ScheduleFacts, s *velerov1.Schedule) { s.Status.Phase = velerov1.SchedulePhaseFailedValidation }}, "Schedule nightly is not valid"},
		"about to be refused":    {[]edit{func(_ *ScheduleFacts, s *velerov1.Schedule) { s.Spec.Schedule = "at night" }}, "Schedule nightly is not valid"},
		"without snapshots":      {[]edit{noSnapshots}, "Schedule nightly leaves the volumes' data out"},
		"which needs none":       {[]edit{noSnapshots, noClaims}, "nightly"},
		"whose pods opt in":      {[]edit{noSnapshots, backedUpByIt}, "nightly"},
		"selecting other things": {[]edit{selecting}, "Schedule nightly selects none of its PVCs"},
		"selecting its pods":     {[]edit{selecting, backedUpByIt}, "nightly"},
		"selecting who knows":    {[]edit{selecting, noClaims}, "Schedule nightly is not known to select any of its objects"},
		"selecting its claim":    {[]edit{selecting, func(f *ScheduleFacts, _ *velerov1.Schedule) { f.Claims[0].Labels = map[string]string{"app": "db"} }}, "nightly"},
		"a namespace that is labelled out": {[]edit{func(f *ScheduleFacts, _ *velerov1.Schedule) {
			f.Namespace.Labels = map[string]string{velerov1.ExcludeFromBackupLabel: "true"}
		}}, "the namespace has the label velero.io/exclude-from-backup"},
	} {
		facts := ScheduleFacts{
			Namespace: &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}},
			Claims:    []*corev1.PersistentVolumeClaim{{Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound}}},
			Schedules: []velerov1.Schedule{{ObjectMeta: metav1.ObjectMeta{Name: "nightly"}, Spec: velerov1.ScheduleSpec{Schedule: "0 2 * * *"}}},
		}
		for _, edit := range c.edits {
			edit(&facts, &facts.Schedules[0])
		}
		covering, whyNot := Scheduled(facts)
		require.Equal(t, c.want, strings.Join(append(covering, whyNot...), "; "), name)
	}
}
