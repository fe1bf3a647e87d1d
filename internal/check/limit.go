package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// Velero's defaults. An expired backup stays until the next collection, so a TTL of three days keeps four daily backups for a while.
const (
	defaultTTL   = 30 * 24 * time.Hour
	collectEvery = time.Hour
)

// mostRunsCounted bounds the work for a schedule that runs every minute. No driver's limit is near it.
const mostRunsCounted = 2000

// limitFacts is all that judgeLimit knows.
type limitFacts struct {
	claim     *corev1.PersistentVolumeClaim
	volume    *corev1.PersistentVolume
	limit     int
	standings []holds.Standing
	schedules []velerov1.Schedule
	// backups are newest first.
	backups []*velerov1.Backup
	now     time.Time
}

func isCut(entry holds.Entry) bool {
	_, is := holds.CutOf(entry.Content)
	return is
}

// judgeLimit says how a claim's volume has reached its driver's limit on snapshots, or will, and what to change. It is "" otherwise.
func judgeLimit(f limitFacts) string {
	existing, users := 0, 0
	for _, standing := range f.standings {
		if !standing.IsOf(f.volume) {
			continue
		}
		existing++
		if !slices.ContainsFunc(standing.Entries, isCut) {
			users++
		}
	}
	needed := users
	var shares []string
	for _, schedule := range f.schedules {
		if !takesSnapshotsOf(schedule, f.claim) {
			continue
		}
		ttl := f.ttlOf(schedule)
		if kept := mostKept(schedule.Spec.Schedule, ttl, f.now); kept > 0 {
			needed += kept
			shares = append(shares, fmt.Sprintf("schedule %s (%s, TTL %s) keeps up to %d", schedule.Name, schedule.Spec.Schedule, trash.FormatWindow(ttl), kept))
		}
	}
	allows := fmt.Sprintf("driver %s allows %d snapshots of claim %s", f.volume.Spec.CSI.Driver, f.limit, kube.Name(f.claim))
	switch {
	case len(shares) > 0 && needed > f.limit:
		if users > 0 {
			shares = append(shares, fmt.Sprintf("it has %d VolumeSnapshots", users))
		}
		return fmt.Sprintf("%s, but %s, so backups will fail. Shorten the TTL, back up less often, or use --snapshot-move-data", allows, strings.Join(shares, ", and "))
	// Where schedules fit, their own expiry makes room in time.
	case existing >= f.limit && (len(shares) == 0 || existing > needed):
		return fmt.Sprintf("%s, and it has %d, so the next backup will fail. Delete a backup or a VolumeSnapshot of it", allows, existing)
	}
	return ""
}

// takesSnapshotsOf is false of the data mover, whose snapshots go when they are uploaded.
func takesSnapshotsOf(schedule velerov1.Schedule, claim *corev1.PersistentVolumeClaim) bool {
	spec := schedule.Spec.Template
	keepsSnapshots := ptr.Deref(spec.SnapshotVolumes, true) && !ptr.Deref(spec.SnapshotMoveData, false) && !ptr.Deref(spec.DefaultVolumesToFsBackup, false)
	if schedule.Spec.Paused || !keepsSnapshots || !filters.BackupIncludes(&velerov1.Backup{Spec: spec}, claim.Namespace) {
		return false
	}
	return protection.Selects(spec, claim)
}

// ttlOf looks at a schedule's newest backup for the server's default, which no object shows.
func (f limitFacts) ttlOf(schedule velerov1.Schedule) time.Duration {
	var latest time.Duration
	if at := slices.IndexFunc(f.backups, func(backup *velerov1.Backup) bool { return backup.Labels[velerov1.ScheduleNameLabel] == schedule.Name }); at >= 0 {
		latest = f.backups[at].Spec.TTL.Duration
	}
	return cmp.Or(schedule.Spec.Template.TTL.Duration, latest, defaultTTL)
}

// mostKept returns the most backups of a schedule that exist at one time. It is 0 for one that Velero refuses.
func mostKept(expression string, ttl time.Duration, now time.Time) int {
	schedule, err := cron.ParseStandard(expression)
	if err != nil {
		return 0
	}
	var alive []time.Time
	most := 0
	// A year has every pattern of weekdays and months.
	end := now.Add(ttl).AddDate(1, 0, 0)
	for run, counted := schedule.Next(now), 0; !run.IsZero() && run.Before(end) && counted < mostRunsCounted; run, counted = schedule.Next(run), counted+1 {
		for len(alive) > 0 && !alive[0].Add(ttl+collectEvery).After(run) {
			alive = alive[1:]
		}
		alive = append(alive, run)
		most = max(most, len(alive))
	}
	return most
}
