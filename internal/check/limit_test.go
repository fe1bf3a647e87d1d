package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

func TestALimitIsNamedBeforeItIsReached(t *testing.T) {
	type edit = func(*limitFacts)
	schedule := func(expression string, ttl time.Duration, edits ...func(*velerov1.ScheduleSpec)) edit {
		return func(f *limitFacts) {
			spec := velerov1.ScheduleSpec{Schedule: expression, Template: velerov1.BackupSpec{TTL: metav1.Duration{Duration: ttl}}}
			for _, edit := range edits {
				edit(&spec)
			}
			f.schedules = append(f.schedules, velerov1.Schedule{ObjectMeta: metav1.ObjectMeta{Name: "nightly"}, Spec: spec})
		}
	}
	existing := func(count int, role holds.Role, volume string) edit {
		return func(f *limitFacts) {
			content := &holds.Content{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{keys.Role: string(role)}}}
			content.Spec.Source.VolumeHandle = &volume
			for range count {
				f.standings = append(f.standings, holds.Standing{Handle: holds.Handle{Driver: "disks"}, Entries: []holds.Entry{{Member: holds.Member{Role: role}, Content: content}}})
			}
		}
	}
	anchored := func(f *limitFacts) {
		f.standings[0].Entries[0].Content.Annotations[keys.Origin] = "shop/orders"
	}
	serversTTL := func(f *limitFacts) {
		f.backups = []*velerov1.Backup{{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{velerov1.ScheduleNameLabel: "nightly"}}, Spec: velerov1.BackupSpec{TTL: metav1.Duration{Duration: time.Hour}}}}
	}
	const daily = "0 3 * * *"
	for name, test := range map[string]struct {
		edits []edit
		want  string
	}{
		"three days fit":           {[]edit{schedule(daily, 71*time.Hour), existing(3, holds.RoleCut, "vol")}, ""},
		"but not to the hour":      {[]edit{schedule(daily, 72*time.Hour)}, "TTL 3d) keeps up to 4"},
		"Velero's default TTL":     {[]edit{schedule("@daily", 0)}, "keeps up to 31"},
		"the server's own":         {[]edit{schedule("@daily", 0), serversTTL}, ""},
		"the busiest days count":   {[]edit{schedule("0 3 * * 1-4", 80*time.Hour)}, "keeps up to 4"},
		"two schedules add up":     {[]edit{schedule(daily, 30*time.Hour), schedule("@every 168h", 200*time.Hour)}, "keeps up to 2, and schedule"},
		"a user's snapshot counts": {[]edit{schedule(daily, 71*time.Hour), existing(1, holds.RoleUser, "vol")}, "it has 1 VolumeSnapshots"},
		"a cut's anchor is none":   {[]edit{schedule(daily, 71*time.Hour), existing(1, holds.RoleAnchor, "vol"), anchored}, ""},
		"paused":                   {[]edit{schedule(daily, 0, func(s *velerov1.ScheduleSpec) { s.Paused = true })}, ""},
		"the data mover":           {[]edit{schedule(daily, 0, func(s *velerov1.ScheduleSpec) { s.Template.SnapshotMoveData = new(true) })}, ""},
		"another namespace":        {[]edit{schedule(daily, 0, func(s *velerov1.ScheduleSpec) { s.Template.IncludedNamespaces = []string{"bank"} })}, ""},
		"other labels": {[]edit{schedule(daily, 0, func(s *velerov1.ScheduleSpec) {
			s.Template.LabelSelector = metav1.SetAsLabelSelector(map[string]string{"a": "b"})
		})}, ""},
		"no valid expression":            {[]edit{schedule("", 0)}, ""},
		"reached by hand":                {[]edit{existing(3, holds.RoleCut, "vol")}, "it has 3, so the next backup will fail"},
		"reached beside a schedule":      {[]edit{schedule(daily, time.Hour), existing(3, holds.RoleCut, "vol")}, "the next backup will fail"},
		"another volume has reached its": {[]edit{existing(3, holds.RoleCut, "other")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			facts := limitFacts{
				claim: &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "orders"}}, volume: &corev1.PersistentVolume{},
				limit: 3, now: time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC),
			}
			facts.volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disks", VolumeHandle: "vol"}
			for _, edit := range test.edits {
				edit(&facts)
			}
			got := judgeLimit(facts)
			require.Equal(t, test.want == "", got == "", got)
			require.Contains(t, got, test.want)
		})
	}
}
