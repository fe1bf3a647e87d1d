package monitor

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/holdfast-dev/holdfast/internal/controller/metrics"
	"github.com/holdfast-dev/holdfast/internal/drillresults"
	"github.com/holdfast-dev/holdfast/internal/protection"
)

var namespacesGauge = metrics.Gauge("monitored_namespaces", "Namespaces that have series of their own.")

// all has each description below.
var all []*prometheus.Desc

func gauge(name, help string, labels ...string) *prometheus.Desc {
	description := prometheus.NewDesc("holdfast_namespace_"+name, help, append([]string{"namespace"}, labels...), nil)
	all = append(all, description)
	return description
}

var (
	created        = gauge("created_timestamp_seconds", "When the namespace was made.")
	deleted        = gauge("deleted_timestamp_seconds", "When a namespace with data was deleted, for a day after that.")
	claims         = gauge("claims", "PVCs with data.")
	claimBytes     = gauge("claim_bytes", "The size of the PVCs with data.")
	excluded       = gauge("claims_excluded", "PVCs that the label velero.io/exclude-from-backup keeps out of backups.")
	outsideTrash   = gauge("claims_outside_trash", "PVCs whose volumes would be destroyed with them.")
	trashBytes     = gauge("trash_bytes", "The size of the namespace's volumes in the trash.")
	heldSnapshots  = gauge("held_snapshots", "Snapshots that backups hold.")
	heldBytes      = gauge("held_snapshot_bytes", "The nominal size of the held snapshots.")
	maxAge         = gauge("max_age_seconds", "How old the newest whole backup may be.")
	maxAgeInvalid  = gauge("max_age_invalid", "1 if the annotation holdfast.dev/max-age does not parse.")
	wholeBackup    = gauge("last_whole_backup_timestamp_seconds", "When the newest whole backup started, or 0 if there is none.")
	uncovered      = gauge("claims_without_backup", "PVCs whose data no backup has.")
	uncoveredBytes = gauge("bytes_without_backup", "The size of the PVCs whose data no backup has.")
	uncoveredSince = gauge("without_backup_since_timestamp_seconds", "Since when the oldest PVC without a backup has had data.")
	onlyCopy       = gauge("only_copy_deadline_timestamp_seconds", "When a window next destroys data that no backup has.", "window")
	unreadable     = gauge("unreadable_backups", "Backups that the other series depend on, and that could not be downloaded.")
	drillTime      = gauge("last_drill_timestamp_seconds", "When the last drill ended.", "of")
	drillResult    = gauge("last_drill_result", "1 for how the last drill ended: passed, failed or error.", "of", "result")
	drillRecovery  = gauge("last_drill_recovery_seconds", "How long the last drill's recovery took.", "of")
)

// row is one namespace's series.
type row struct {
	protection.Status
	// coverageKnown is false until its backups have been read for the first time.
	coverageKnown bool
	// failures are the backups that could not be downloaded so far, also while others are still to be tried.
	failures int
	drills   []drillresults.Result
}

// collector serves the last look whole, so a scrape never has half of one, and a namespace's series go with its row.
type collector struct{ rows atomic.Pointer[[]row] }

func (c *collector) publish(rows []row) {
	c.rows.Store(&rows)
	namespacesGauge.Set(float64(len(rows)))
}

func (*collector) Describe(descriptions chan<- *prometheus.Desc) {
	for _, description := range all {
		descriptions <- description
	}
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	rows := c.rows.Load()
	if rows == nil {
		return
	}
	for _, one := range *rows {
		s := samples{out, one.Name}
		s.time(deleted, one.Deleted)
		s.number(trashBytes, float64(one.InTrash.Bytes))
		s.number(heldSnapshots, float64(one.Held.Count))
		s.number(heldBytes, float64(one.Held.Bytes))
		s.number(unreadable, float64(one.failures))
		if one.Lives() {
			s.ofLiveNamespace(one)
		}
		if one.coverageKnown {
			s.ofBackups(one.Status)
		}
	}
}

type samples struct {
	out       chan<- prometheus.Metric
	namespace string
}

func (s samples) number(description *prometheus.Desc, value float64, labels ...string) {
	s.out <- prometheus.MustNewConstMetric(description, prometheus.GaugeValue, value, append([]string{s.namespace}, labels...)...)
}

// time has no sample for a zero time.
func (s samples) time(description *prometheus.Desc, moment time.Time, labels ...string) {
	if !moment.IsZero() {
		s.number(description, float64(moment.Unix()), labels...)
	}
}

func (s samples) ofLiveNamespace(one row) {
	s.time(created, one.Namespace.CreationTimestamp.Time)
	s.number(claims, float64(one.Claims.Count))
	s.number(claimBytes, float64(one.Claims.Bytes))
	s.number(excluded, float64(one.Excluded.Count))
	s.number(outsideTrash, float64(one.OutsideTrash.Count))
	if one.MaxAge > 0 {
		s.number(maxAge, one.MaxAge.Seconds())
	}
	if one.MaxAgeErr != nil {
		s.number(maxAgeInvalid, 1)
	}
	for _, drill := range one.drills {
		of := "backup"
		if drill.MechanismOnly {
			of = "mechanism"
		}
		s.time(drillTime, drill.Ended, of)
		s.number(drillResult, 1, of, string(drill.Outcome))
		if drill.RecoverySeconds > 0 {
			s.number(drillRecovery, drill.RecoverySeconds, of)
		}
	}
}

// ofBackups does not say that there is no backup while one could not be read.
// It still gives a window's deadline then, as a warning that waited for certainty could come after the loss.
func (s samples) ofBackups(status protection.Status) {
	certain := len(status.Unreadable) == 0
	s.time(onlyCopy, status.TrashDeadline, "trash")
	s.time(onlyCopy, status.RetentionDeadline, "retention")
	if !status.Lives() {
		return
	}
	if status.Whole != nil {
		s.time(wholeBackup, status.Whole.Status.StartTimestamp.Time)
	} else if certain {
		s.number(wholeBackup, 0)
	}
	if certain || status.Uncovered.Count == 0 {
		s.number(uncovered, float64(status.Uncovered.Count))
		s.number(uncoveredBytes, float64(status.Uncovered.Bytes))
		s.time(uncoveredSince, status.UncoveredSince)
	}
}
