package drill

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
)

// DefaultMaxBackups is how many of a namespace's backups `recover` looks in, unless it is told otherwise.
const DefaultMaxBackups = 20

// source is a backup to drill. A recovery takes from several where each has only a part of the namespace.
type source struct {
	backup *velerov1.Backup
	// contents is nil until it has been downloaded.
	contents *archive.Contents
	// elsewhere names its claims that a recovery takes from another backup, or only by name.
	elsewhere []string
}

// mostShared bounds the memory that downloads take. Most namespaces need the same few backups, but each may need older ones too.
const mostShared = 10

// downloads lets the drills of many namespaces download a backup of them all once.
type downloads struct {
	mutex    sync.Mutex
	byBackup map[string]*archive.Contents
}

// withLibrary lends read the backups that there are now: the last of many drills may start hours after the first.
func (d *drill) withLibrary(ctx context.Context, read func(*points.Library) error) error {
	options := points.Options{VeleroNamespace: d.VeleroNamespace, MaxBackups: cmp.Or(d.MaxBackups, DefaultMaxBackups), Download: d.Download}
	library, err := points.Open(ctx, d.client, options)
	if err != nil {
		return err
	}
	d.downloads.mutex.Lock()
	defer d.downloads.mutex.Unlock()
	if d.downloads.byBackup == nil || len(d.downloads.byBackup) > mostShared {
		d.downloads.byBackup = library.Contents
	}
	library.Contents = d.downloads.byBackup
	return read(library)
}

// chooseLatest asks what `recover` would do. The trash does not count, as it is the backups that are to be proven.
func (d *drill) chooseLatest(ctx context.Context) error {
	var facts points.Facts
	var plan points.Plan
	err := d.withLibrary(ctx, func(library *points.Library) (err error) {
		facts, plan, err = library.AfterTotalLoss(ctx, d.Namespace)
		return err
	})
	if err != nil {
		return err
	}
	for _, warning := range facts.Useless {
		d.note("Passed over: " + warning + ".")
	}
	if plan.Objects == nil {
		return d.whyNoBackup(facts)
	}
	if plan.Passed != nil {
		d.note(fmt.Sprintf("A recovery would pass over the newer backup %s. See: holdfast describe backup %[1]s", plan.Passed.Name))
	}
	for _, warning := range plan.Warnings {
		d.note(warning)
	}
	d.sources, d.unrecoverable, d.onlyByName = sourcesOf(facts, plan), unrecoverable(facts, plan), plan.Older
	return nil
}

func (d *drill) whyNoBackup(facts points.Facts) error {
	if facts.Unread {
		return fmt.Errorf("the newest backups have nothing of namespace %s, and older ones were not read. Raise --max-backups", d.Namespace)
	}
	d.because(NoBackup)
	if d.namespace == nil {
		return losses{fmt.Sprintf("there is no namespace %s, and no backup of one. Check the name, and --context", d.Namespace)}
	}
	return losses{fmt.Sprintf("no backup has namespace %s. Run: velero schedule create %[1]s --schedule '@daily' --include-namespaces %[1]s", d.Namespace)}
}

// sourcesOf returns the backups that a plan takes claims from, oldest first, and then one that gives only the other objects.
func sourcesOf(facts points.Facts, plan points.Plan) []source {
	var sources, objectsOnly []source
	for _, backup := range slices.Backward(facts.Backups) {
		found := source{backup: backup.Backup, contents: backup.Contents}
		givesClaims := false
		for _, claim := range plan.Claims {
			switch {
			case claim.Kind != points.FromBackup:
			case claim.Backup == backup.Backup:
				givesClaims = true
			case findClaim(backup.Contents, claim.Name) != nil:
				found.elsewhere = append(found.elsewhere, claim.Name)
			}
		}
		for _, claim := range plan.Older {
			if findClaim(backup.Contents, claim.Name) != nil {
				found.elsewhere = append(found.elsewhere, claim.Name)
			}
		}
		if givesClaims {
			sources = append(sources, found)
		} else if backup == plan.Objects {
			objectsOnly = append(objectsOnly, found)
		}
	}
	return append(sources, objectsOnly...)
}

// unrecoverable says what would spoil a plan, and would not show in any one of its backups.
func unrecoverable(facts points.Facts, plan points.Plan) losses {
	var lost losses
	sources := sourcesOf(facts, plan)
	for _, claim := range plan.Claims {
		isDrilled := slices.ContainsFunc(sources, func(from source) bool { return findClaim(from.contents, claim.Name) != nil })
		if claim.Kind == points.FromNowhere && !isDrilled {
			lost.add("claim %s/%s: %s", facts.Name, claim.Name, claim.Reason)
		}
	}
	for _, group := range plan.Mixed {
		lost.add("claims %s of namespace %s belong together, and no one backup has them all. Back them up together", strings.Join(group, ", "), facts.Name)
	}
	return lost
}

func findClaim(contents *archive.Contents, name string) *archive.Claim {
	at := slices.IndexFunc(contents.Claims, func(claim archive.Claim) bool { return claim.Name == name })
	if at < 0 {
		return nil
	}
	return &contents.Claims[at]
}

// noteRealBackup says what a drill of its own backup does not prove. The drill goes on if that cannot be found out.
func (d *drill) noteRealBackup(ctx context.Context) {
	var newest *points.Backup
	var reading points.Reading
	err := d.withLibrary(ctx, func(library *points.Library) (err error) {
		reading, err = library.Read(ctx, d.Namespace, func(*velerov1.Backup) bool { return newest == nil }, func(backup *points.Backup) { newest = backup })
		return err
	})
	d.note("This drill proves the mechanism only: it restores a backup of its own, and deletes that afterwards.")
	switch {
	case err != nil:
		d.note(fmt.Sprintf("The newest real backup of %s could not be found: %v", d.Namespace, err))
	case reading.Unread:
		d.note(fmt.Sprintf("The newest backups have nothing of %s, and older ones were not read. Raise --max-backups.", d.Namespace))
	case newest == nil:
		d.note(fmt.Sprintf("There is NO real backup of %s, so no backup would bring it back.", d.Namespace))
	default:
		age := d.ageOf(newest.Backup)
		d.report.NewestBackup = &RealBackup{Name: newest.Name, Taken: newest.Taken().UTC(), AgeSeconds: age.Seconds()}
		d.note(fmt.Sprintf("The newest real backup, %s, is %s old. To prove what a recovery would use, pass --from-latest.", newest.Name, duration.HumanDuration(age)))
	}
}

func (d *drill) ageOf(backup *velerov1.Backup) time.Duration {
	return max(0, d.clock.Since(backup.Status.StartTimestamp.Time))
}

// judgeAge fails a drill whose oldest data is older than it may be.
func (d *drill) judgeAge(lost *losses) {
	if d.report.MechanismOnly {
		return
	}
	limit, err := d.ageLimit()
	if err != nil {
		d.note(fmt.Sprintf("Ignored %v.", err))
	}
	if age := d.ageOf(d.backup); limit > 0 && age > limit {
		d.because(BackupTooOld)
		lost.add("backup %s is %s old, and the limit is %s. See whether its Schedule still runs: velero schedule get",
			d.backup.Name, age.Round(time.Second), limit)
	}
}

// ageLimit lets a namespace's own limit win over one that was set for many, but not over one that was set for it alone.
func (d *drill) ageLimit() (time.Duration, error) {
	if d.namespace == nil || !d.FromLatest || d.MaxAge > 0 && !d.oneOfMany {
		return d.MaxAge, nil
	}
	return protection.MaxAge(d.namespace, d.MaxAge)
}
