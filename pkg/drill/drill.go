// Package drill proves that a namespace can be recovered: it restores a backup
// into a scratch namespace, deletes that, and restores it again.
package drill

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/installed"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

const (
	workers = 8
	// cleanupTimeout is apart from the drill's own, which may be what ended it.
	cleanupTimeout = 5 * time.Minute
)

// Options say what to drill.
type Options struct {
	Namespace       string
	VeleroNamespace string
	// FromBackup or FromSchedule names what to restore, and FromLatest asks for what a recovery would use.
	// Without them the drill takes a backup, and deletes it afterwards.
	FromBackup, FromSchedule string
	FromLatest               bool
	// MaxAge is how old a backup that the drill did not take may be. Zero means any age, or with FromLatest what the namespace says.
	MaxAge time.Duration
	// MaxBackups bounds the backups that are looked in. Zero means DefaultMaxBackups.
	MaxBackups int
	// VerifyImage runs in a Job for each claim: with VerifyCommand in sh, or else with its own entrypoint.
	VerifyImage, VerifyCommand string
	// VerifyPod is a name or a glob. With it the Jobs are one for each such pod in the backup, with that pod's claims, paths and user,
	// and its image unless VerifyImage is set.
	VerifyPod string
	// KeepResult stores the result in Velero's namespace, with the namespace's last KeptResults.
	KeepResult bool
	// Discovery lets the drill work out a named backup's filters. Without it, any filter excuses a claim that the backup lacks.
	Discovery discovery.AggregatedDiscoveryInterface
	Timeout   time.Duration
	// StuckAfter is how long a finalizer that is not Kubernetes' own may hold the deletion up.
	StuckAfter time.Duration
	Download   archive.Options
	// Progress hears the name of each step as it begins.
	Progress func(step string)
}

// footprint is everything that one drill makes. All of it can be found from the id, so that another drill can remove it.
type footprint struct {
	client          client.WithWatch
	ledger          *holds.Ledger
	veleroNamespace string
	id              string
	clock           clock.PassiveClock
	// stuckAfter is how long a clean-up waits for a finalizer that it may not remove.
	stuckAfter time.Duration
	// note adds a line to the report of the drill that is running.
	note func(string)
}

// NamePrefix starts the name of a scratch namespace.
const NamePrefix = "holdfast-drill-"

// name is that of the lease, the scratch namespace, and the drill's own backup.
func (f footprint) name() string { return NamePrefix + f.id }

func (f footprint) meta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{keys.Drill: f.id, velerov1.ExcludeFromBackupLabel: "true"}}
}

type drill struct {
	footprint
	Options
	report    *Report
	velero    installed.Velero
	downloads *downloads
	oneOfMany bool
	// namespace is nil if it does not exist.
	namespace     *corev1.Namespace
	claimsAtStart []corev1.PersistentVolumeClaim
	// sources are the backups to drill. The first has the oldest data.
	sources []source
	// unrecoverable is what the choice of them has shown to be lost.
	unrecoverable losses
	// onlyByName are the claims that older backups have, and that a recovery would take for deleted.
	onlyByName []points.Claim
	restores   int
	trial
}

// trial is the drill of one of the sources.
type trial struct {
	backup *velerov1.Backup
	// claims and snapshots are those that should come back with data.
	claims    []archive.Claim
	snapshots []archive.Snapshot
	// unrestored names the claims that are kept out of the restore.
	unrestored []string
	contents   *archive.Contents
	checks     []check
}

func newDrill(c client.WithWatch, options Options, clock clock.PassiveClock) *drill {
	report := &Report{
		Namespace: options.Namespace, Result: Passed, Started: clock.Now().UTC(), LeftOut: map[string]int{}, Checks: []Check{}, Notes: []string{},
		MechanismOnly: options.FromBackup == "" && options.FromSchedule == "" && !options.FromLatest,
	}
	return &drill{Options: options, report: report, downloads: &downloads{}, footprint: footprint{
		client: c, ledger: holds.NewLedger(c, workers), veleroNamespace: options.VeleroNamespace, id: rand.String(10),
		clock: clock, stuckAfter: options.StuckAfter,
		note: func(line string) { report.Notes = append(report.Notes, line) },
	}}
}

// Run drills a namespace, and cleans up however that ends. It changes nothing in the namespace.
func Run(ctx context.Context, c client.WithWatch, options Options) *Report {
	return newDrill(c, options, clock.RealClock{}).run(ctx)
}

func (d *drill) run(ctx context.Context) *Report {
	running, cancel := context.WithTimeoutCause(ctx, d.Timeout, fmt.Errorf("the drill did not end within %s. Raise --timeout", d.Timeout))
	defer cancel()
	var lease *lease
	prepare := func(ctx context.Context) (err error) {
		if err := d.checkSetUp(ctx); err != nil {
			return err
		}
		lease, err = takeLease(ctx, d.footprint)
		return err
	}
	if d.step(running, "prepare", prepare) {
		d.trySources(running)
		cleaning, stop := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer stop()
		d.step(cleaning, "clean up", func(cleaning context.Context) error {
			err := d.remove(cleaning)
			return errors.Join(err, lease.end(cleaning, err == nil))
		})
	}
	d.report.Ended = d.clock.Now().UTC()
	d.keepResult(ctx)
	if lease != nil && ctx.Err() == nil {
		lease.removeAbandoned(ctx)
	}
	return d.report
}

// trySources drills one backup after another in the same scratch namespace. Nearly always there is just one.
func (d *drill) trySources(ctx context.Context) {
	if d.report.MechanismOnly && !d.step(ctx, "back up", d.backUp) {
		return
	}
	var recovery time.Duration
	for i := range d.sources {
		d.trial = trial{backup: d.sources[i].backup}
		suffix := ""
		if i > 0 {
			suffix = " (" + d.backup.Name + ")"
			if !d.step(ctx, "make room"+suffix, d.remove) {
				return
			}
		}
		// Claims without data fail the drill, but the rest are still worth trying.
		d.step(ctx, "read the backup"+suffix, func(ctx context.Context) error { return d.readBackup(ctx, &d.sources[i]) })
		if d.contents == nil {
			return
		}
		began := d.clock.Now()
		if i == 0 {
			d.report.DataAgeSeconds = d.ageOf(d.backup).Seconds()
		}
		if !d.step(ctx, "restore"+suffix, d.restore) || !d.step(ctx, "verify"+suffix, d.verify) {
			return
		}
		recovery += d.clock.Since(began)
		if i == len(d.sources)-1 {
			d.report.RecoverySeconds = recovery.Seconds()
		}
		if !d.step(ctx, "delete the namespace"+suffix, d.simulateAccident) || !d.step(ctx, "restore again"+suffix, d.restore) || !d.step(ctx, "verify again"+suffix, d.verify) {
			return
		}
	}
	d.report.BytesRead = len(d.report.Checks) > 0 && !slices.ContainsFunc(d.report.Checks, func(check Check) bool { return check.Result != Passed })
}

// because gives the report its reason, if nothing has failed before.
func (d *drill) because(reason Reason) {
	if d.report.Reason == "" && d.report.Result != Failed {
		d.report.Reason = reason
	}
}

// step reports whether work passed.
func (d *drill) step(ctx context.Context, name string, work func(context.Context) error) bool {
	if d.Progress != nil {
		d.Progress(name)
	}
	began := d.clock.Now()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		// What was found while time ran out proves no loss.
		err = fmt.Errorf("%w, while: %s", context.Cause(ctx), err.Error())
	}
	d.report.record(name, d.clock.Since(began), err)
	if d.report.Result != Failed {
		d.report.Reason = ""
	}
	return err == nil
}
