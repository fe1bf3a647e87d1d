// Package monitor exports how well each namespace is protected. The judging is in internal/protection.
// Its only writes are the DownloadRequests with which it reads each backup once.
package monitor

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/sirupsen/logrus"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/holdfast-dev/holdfast/internal/caveats"
	"github.com/holdfast-dev/holdfast/internal/drillresults"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// Options are the monitor's flags, and what its account may do.
type Options struct {
	// VeleroNamespace has the only Backups and drill results that count: elsewhere a tenant may have written them.
	VeleroNamespace string
	// Namespace limits the series to one namespace. Empty means all.
	Namespace string
	// MaxAge is for the namespaces that set none.
	MaxAge     time.Duration
	MaxBackups int
	Download   archive.Options
	NoDelete   bool
	// Interval is the time between two looks at the caches.
	Interval time.Duration

	Allowed Allowed
}

type monitor struct {
	Options
	cache, live client.Reader
	clock       clock.PassiveClock
	log         logrus.FieldLogger
	library     *library
	series      *collector
	// hasChanged reports whether the caches have changed since it was last called.
	hasChanged func(context.Context) bool

	// The rest is what the last look found.
	assessed   []protection.Status
	assessedAt time.Time
	site       caveats.Site
	drills     drillresults.History
	coverage   map[string]protection.Coverage
	deletions  deletions
	// warned has the warnings of the last look, and warnings those of this one, so that each is logged once.
	warned, warnings sets.Set[string]
}

func newMonitor(cache, live client.Reader, download downloader, log logrus.FieldLogger, options Options) *monitor {
	return &monitor{
		Options: options, cache: cache, live: live, clock: clock.RealClock{}, log: log, library: newLibrary(download, log), series: &collector{},
		hasChanged: func(context.Context) bool { return true },
	}
}

// Add adds the monitor to a manager. It runs on the leader alone, so that a standby downloads nothing.
func Add(mgr manager.Manager, live client.Client, log logrus.FieldLogger, options Options) error {
	download := func(ctx context.Context, backup *velerov1.Backup) (*archive.Contents, error) {
		return archive.FetchBrief(ctx, live, backup, options.Download)
	}
	m := newMonitor(mgr.GetCache(), live, download, log, options)
	m.hasChanged = newChanges(mgr.GetCache()).take
	return errors.Join(metrics.Registry.Register(m.series), mgr.Add(manager.RunnableFunc(m.run)))
}

// run looks again as soon as the backups that it asked for are read. A slow download does not hold the looks up.
func (m *monitor) run(ctx context.Context) error {
	m.log.Infof("Exporting each namespace's protection, by the backups in namespace %s", m.VeleroNamespace)
	ticker := time.NewTicker(m.Interval)
	defer ticker.Stop()
	// reading is nil unless downloads are under way.
	var reading chan struct{}
	for {
		wanted := m.look(ctx)
		if reading == nil && len(wanted) > 0 {
			reading = make(chan struct{})
			go func(done chan struct{}) {
				defer close(done)
				m.library.read(ctx, wanted, m.clock)
			}(reading)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			if reading != nil {
				// Some may have been read.
				m.assessedAt = time.Time{}
			}
		case <-reading:
			reading, m.assessedAt = nil, time.Time{}
		}
	}
}

// look publishes all series anew, and returns the backups that are to be read.
func (m *monitor) look(ctx context.Context) []*velerov1.Backup {
	m.warned, m.warnings = m.warnings, sets.New[string]()
	now := m.clock.Now()
	if err := m.assess(ctx, now); err != nil {
		// Old series would say that all is as it was.
		m.series.publish(nil)
		m.warn(ctx, fmt.Errorf("no namespace has metrics for now: %w", err))
		return nil
	}
	statuses := slices.DeleteFunc(slices.Clone(m.assessed), func(status protection.Status) bool { return m.Namespace != "" && status.Name != m.Namespace })
	statuses = m.deletions.note(statuses, now)
	m.readDrills(ctx)

	var wanted []*velerov1.Backup
	var rows []row
	coverage := map[string]protection.Coverage{}
	for _, status := range statuses {
		m.warn(ctx, status.MaxAgeErr)
		if status.Next != nil {
			wanted = append(wanted, status.Next)
		}
		if m.Allowed.Backups {
			wanted = append(wanted, m.library.dueForRetry(status.Unreadable, now)...)
		}
		// While a new backup is being read, the last answer stands. Half an answer would start or end an alert.
		settled, known := m.coverage[status.Name]
		if status.Next == nil {
			settled, known = status.Coverage, true
		}
		if known {
			coverage[status.Name] = settled
		}
		failures := len(status.Unreadable)
		status.Coverage = settled
		rows = append(rows, row{Status: status, coverageKnown: known, failures: failures, drills: lastDrills(m.drills.ByNamespace[status.Name])})
	}
	m.coverage = coverage
	m.series.publish(rows)
	return wanted
}

// assessedFor bounds how long an assessment stands while nothing changes.
const assessedFor = 10 * time.Minute

// assess judges every namespace anew, unless nothing has changed that it goes by. In a large cluster, that is most of the controller's work at rest.
func (m *monitor) assess(ctx context.Context, now time.Time) error {
	if !m.hasChanged(ctx) && now.Sub(m.assessedAt) < assessedFor && m.siteIsAsBefore(ctx) {
		return nil
	}
	m.assessedAt = time.Time{}
	facts, err := m.gather(ctx)
	if err == nil {
		m.assessed, m.assessedAt = protection.Assess(facts), now
	}
	return err
}

// siteIsAsBefore reads the classes, which are not watched. Nor are nodes, so it is false wherever they count.
func (m *monitor) siteIsAsBefore(ctx context.Context) bool {
	if !m.Allowed.Traits {
		return true
	}
	var site caveats.Site
	return site.ReadClassesAndNodes(ctx, m.live) == nil && reflect.DeepEqual(site.Classes, m.site.Classes) && m.site.Nodes == nil
}

func (m *monitor) gather(ctx context.Context) (protection.Facts, error) {
	facts := protection.Facts{MaxAge: m.MaxAge, MaxBackups: m.MaxBackups, NoDelete: m.NoDelete, Now: m.clock.Now()}
	// The Backups come first: the holds of one that has ended are then among the contents.
	backups, err := archive.NewestFirst(ctx, m.cache, m.VeleroNamespace)
	if err != nil && !kube.NotServed(err) {
		return facts, err
	}
	facts.Backups = m.library.known(backups, m.Allowed.Backups)

	var namespaces corev1.NamespaceList
	var claims corev1.PersistentVolumeClaimList
	var volumes corev1.PersistentVolumeList
	var contents snapshotv1.VolumeSnapshotContentList
	for _, list := range []client.ObjectList{&claims, &volumes, &contents, &namespaces} {
		if err := m.cache.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil && !kube.NotServed(err) {
			return facts, err
		}
	}
	facts.Namespaces, facts.Claims, facts.Volumes = namespaces.Items, claims.Items, volumes.Items
	for i := range contents.Items {
		facts.Contents = append(facts.Contents, &contents.Items[i])
	}
	err = m.readSite(ctx, facts.Contents)
	facts.Site = m.site
	return facts, err
}

// readSite goes on with the last classes and nodes while the API server does not answer, as the caches do.
func (m *monitor) readSite(ctx context.Context, contents []*holds.Content) (err error) {
	if m.site.Cluster == "" {
		if m.site.Cluster, err = kube.ClusterID(ctx, m.cache); err != nil {
			return err
		}
	}
	if !m.Allowed.Traits {
		return nil
	}
	// The contents say whether any snapshot is tied to a node.
	site := caveats.Site{Cluster: m.site.Cluster}
	for _, content := range contents {
		site.Standings = append(site.Standings, holds.Standing{Entries: []holds.Entry{{Content: content}}})
	}
	if err := site.ReadClassesAndNodes(ctx, m.live); err != nil {
		m.warn(ctx, err)
		return nil
	}
	m.site.Classes, m.site.Nodes = site.Classes, site.Nodes
	return nil
}

func (m *monitor) readDrills(ctx context.Context) {
	if !m.Allowed.Drills {
		return
	}
	history, err := drillresults.Read(ctx, m.live, m.VeleroNamespace)
	m.warn(ctx, errors.Join(append(history.Unreadable, err)...))
	if err == nil {
		m.drills = history
	}
}

// lastDrills has the last drill of a real backup and the last of the mechanism, so that neither hides the other.
func lastDrills(newestFirst []drillresults.Result) []drillresults.Result {
	var last []drillresults.Result
	for _, mechanismOnly := range []bool{false, true} {
		if at := slices.IndexFunc(newestFirst, func(result drillresults.Result) bool { return result.MechanismOnly == mechanismOnly }); at >= 0 {
			last = append(last, newestFirst[at])
		}
	}
	return last
}

func (m *monitor) warn(ctx context.Context, err error) {
	if err == nil || ctx.Err() != nil {
		return
	}
	if !m.warned.Has(err.Error()) {
		m.log.Warn(err)
	}
	m.warnings.Insert(err.Error())
}
