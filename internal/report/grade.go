package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/holdfast-dev/holdfast/internal/drillresults"
	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

const (
	day = 24 * time.Hour
	// newClaimsWait is how long a claim may wait for its first backup where no max-age says. The alert HoldfastNoBackup has the same.
	newClaimsWait = 26 * time.Hour
	// backupCountsFor applies where no max-age does, and lets a weekly Schedule pass. drillCountsFor lets a monthly drill pass.
	backupCountsFor, drillCountsFor = 8 * day, 32 * day
	mostNamed                       = 5
)

// evidence is all that grade knows of a namespace.
type evidence struct {
	protection.Status
	schedules, whyNoSchedule []string
	drills                   []drillresults.Result
	// schedulesUnknown and drillsUnknown say that they could not be read.
	schedulesUnknown, drillsUnknown bool
	now                             time.Time
}

func (e evidence) backupsUnknown() bool { return e.Next != nil || len(e.Unreadable) > 0 }

type concerns []Concern

func (c *concerns) add(grade Grade, format string, args ...any) {
	*c = append(*c, Concern{grade, fmt.Sprintf(format, args...)})
}

// grade gives a namespace that of its worst concern. Only a drill of a real backup makes one Proven.
func grade(e evidence) (Grade, []Concern) {
	found := concerns{}
	e.judgeWindows(&found)
	if e.backupsUnknown() {
		found.add(Unknown, "Backup %s could not be read.", cmp.Or(append(slices.Clone(e.Unreadable), e.Next)...).Name)
	}
	switch {
	case !e.Lives():
		found.add(Deleted, "It has been deleted. Its recovery points are what is left.")
	case filters.LabelledOut(e.Namespace):
		found.add(LeftOut, "Its label velero.io/exclude-from-backup keeps it out of every backup.")
	default:
		e.judgeBackups(&found)
		e.judgeDrills(&found)
		e.judgeSettings(&found)
	}
	slices.SortStableFunc(found, func(a, b Concern) int { return cmp.Compare(a.Grade.rank(), b.Grade.rank()) })
	switch {
	case len(found) > 0:
		return found[0].Grade, found
	case lastOfRealBackup(e.drills) == nil:
		return BackedUp, found
	}
	return Proven, found
}

func (e evidence) judgeWindows(found *concerns) {
	if e.backupsUnknown() {
		return
	}
	if !e.TrashDeadline.IsZero() {
		found.add(AtRisk, "On %s the trash destroys a volume that no backup has.", formatTime(e.TrashDeadline))
	}
	if !e.RetentionDeadline.IsZero() {
		found.add(AtRisk, "On %s retention deletes a PVC that no backup has.", formatTime(e.RetentionDeadline))
	}
}

func (e evidence) judgeBackups(found *concerns) {
	if e.backupsUnknown() {
		return
	}
	if e.Uncovered.Count > 0 {
		claims := "PVC " + someOf(e.UncoveredNames)
		if e.Uncovered.Count > 1 {
			claims = "PVCs " + someOf(e.UncoveredNames)
		}
		isDue := e.now.Sub(e.UncoveredSince) > cmp.Or(e.MaxAge, newClaimsWait)
		if isDue || len(e.schedules) == 0 {
			found.add(AtRisk, "No backup has the data of %s.", claims)
		} else {
			found.add(Attention, "No backup has the data of %s yet.", claims)
		}
	}
	if e.Whole == nil {
		if e.MaxAge > 0 && e.now.Sub(e.Namespace.CreationTimestamp.Time) > e.MaxAge {
			found.add(AtRisk, "It has no whole backup, and must have one every %s.", trash.FormatWindow(e.MaxAge))
		} else if e.Uncovered.Count == 0 {
			found.add(Attention, "It has no whole backup.")
		}
		return
	}
	switch age := e.now.Sub(e.Whole.Status.StartTimestamp.Time); {
	case e.MaxAge > 0 && age > e.MaxAge:
		found.add(AtRisk, "Its newest whole backup is %s old, and may be %s.", duration.HumanDuration(age), trash.FormatWindow(e.MaxAge))
	case e.MaxAge == 0 && age > backupCountsFor:
		found.add(Attention, "Its newest whole backup is %s old.", duration.HumanDuration(age))
	}
}

func (e evidence) judgeDrills(found *concerns) {
	last := lastOfRealBackup(e.drills)
	switch {
	case e.drillsUnknown && last == nil:
		found.add(Unknown, "Its drills could not be read.")
	case last == nil && !e.HasData():
	case last == nil && len(e.drills) > 0:
		found.add(Attention, "Its drills took backups of their own. None has proven one that a recovery would use.")
	case last == nil:
		found.add(Attention, "No drill has proven a recovery.")
	case last.Outcome == drillresults.Failed:
		found.add(AtRisk, "Its last drill failed: %s.", last.Why())
	case last.Outcome != drillresults.Passed:
		found.add(Attention, "Its last drill proved nothing: %s.", last.Why())
	case e.now.Sub(last.Ended) > drillCountsFor:
		found.add(Attention, "Its last drill was %s ago.", duration.HumanDuration(e.now.Sub(last.Ended)))
	case last.Ended.Before(e.Namespace.CreationTimestamp.Time):
		found.add(Attention, "Its last drill was of an earlier namespace of this name.")
	}
}

func (e evidence) judgeSettings(found *concerns) {
	switch {
	case e.schedulesUnknown:
		found.add(Unknown, "The Schedules could not be read.")
	case len(e.schedules) > 0:
	case len(e.whyNoSchedule) > 0:
		found.add(Attention, "No running Schedule covers it: %s.", strings.Join(e.whyNoSchedule, ", and "))
	default:
		found.add(Attention, "No Schedule covers it.")
	}
	if e.MaxAgeErr != nil {
		found.add(Attention, "%v.", e.MaxAgeErr)
	}
	if e.Excluded.Count > 0 && !e.HasData() {
		found.add(LeftOut, "The label velero.io/exclude-from-backup keeps all its PVCs out of backups.")
	}
}

func someOf(names []string) string {
	if len(names) > mostNamed {
		names = append(slices.Clone(names[:mostNamed]), fmt.Sprintf("and %d more", len(names)-mostNamed))
	}
	return strings.Join(names, ", ")
}

func formatTime(moment time.Time) string { return moment.UTC().Format("2006-01-02 15:04") + " UTC" }
