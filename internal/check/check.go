// Package check says what would be lost if a namespace were deleted now.
package check

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/installed"
	"github.com/holdfast-dev/holdfast/pkg/finalizers"
)

// Checker reads the cluster and its backups, and changes nothing.
type Checker struct {
	points.Options
	Client  client.WithWatch
	Scanner finalizers.Scanner
	// MaxAge is how old an item's newest backup may be. Zero leaves that to each namespace's annotation.
	MaxAge time.Duration
	// Now is the time from which ages count. Zero means the time at which Check is called.
	Now time.Time

	library *points.Library
	storage storageFacts
	// hasKubeVirtPlugin says that Velero has kubevirt-velero-plugin.
	hasKubeVirtPlugin bool
	// ownMaxAge has what the namespaces that were looked at say for themselves.
	ownMaxAge map[string]time.Duration
	// allFinalizers is set while all namespaces are checked.
	allFinalizers func() (map[string]finalizers.Report, error)
}

// Report is the answer for some namespaces.
type Report struct {
	Items    []Item    `json:"items"`
	Findings []Finding `json:"findings"`
	// Commands bring back what is already gone. They are a plain restore where that loses nothing more.
	Commands []string `json:"commands"`
	// Recover has the one command that does so for each namespace.
	Recover []string `json:"recover,omitempty"`
	// Notes are worth knowing before a recovery, and fail nothing.
	Notes []string `json:"notes,omitempty"`
	// Advice is worth acting on, but no volume's data is at stake yet. It fails nothing.
	Advice []Finding `json:"advice,omitempty"`
	// Namespaces are the live ones that were checked.
	Namespaces []Namespace `json:"namespaces,omitempty"`
}

// Finding is something that would spoil a recovery.
type Finding struct {
	// Reason is a word for scripts.
	Reason    string `json:"reason"`
	Namespace string `json:"namespace,omitempty"`
	Message   string `json:"message"`
}

func (r *Report) find(reason, namespace, format string, args ...any) {
	finding := Finding{reason, namespace, fmt.Sprintf(format, args...)}
	if !slices.Contains(r.Findings, finding) {
		r.Findings = append(r.Findings, finding)
	}
}

// AllWell reports whether nothing would be lost, and nothing stands in the way.
func (r *Report) AllWell() bool {
	return len(r.Findings) == 0 && !slices.ContainsFunc(r.Items, func(item Item) bool { return !item.Status.fine() })
}

// mostNamed bounds the names in a summary. The report has them all.
const mostNamed = 5

// Summary says in one line what is not well.
func (r *Report) Summary() string {
	var unsafe, reasons, parts []string
	for _, item := range r.Items {
		if !item.Status.fine() {
			unsafe = append(unsafe, item.Namespace+"/"+cmp.Or(item.Name, "*"))
		}
	}
	for _, finding := range r.Findings {
		if !slices.Contains(reasons, finding.Reason) {
			reasons = append(reasons, finding.Reason)
		}
	}
	if len(unsafe) > mostNamed {
		unsafe = append(unsafe[:mostNamed], fmt.Sprintf("and %d more", len(unsafe)-mostNamed))
	}
	if len(unsafe) > 0 {
		parts = append(parts, "not safe in a backup: "+strings.Join(unsafe, ", "))
	}
	if len(reasons) > 0 {
		parts = append(parts, "in the way of a recovery: "+strings.Join(reasons, ", "))
	}
	return strings.Join(parts, "; ")
}

// Check covers one namespace. With "", it covers all, and those that were deleted lately.
func (c *Checker) Check(ctx context.Context, namespace string) (*Report, error) {
	report := &Report{Items: []Item{}, Findings: []Finding{}, Commands: []string{}}
	c.Now = cmp.Or(c.Now, time.Now())
	lister := c.Client
	if namespace == "" {
		lister = kube.ListOnce(c.Client)
		c.allFinalizers = kube.Once(func() (map[string]finalizers.Report, error) { return c.scanAllFinalizers(ctx) })
	}
	if err := c.read(ctx, lister, report); err != nil {
		return nil, err
	}
	live, err := c.readLive(ctx, namespace)
	if err != nil {
		return nil, err
	}
	if namespace != "" {
		return report, c.checkNamespace(ctx, report, namespace, live[namespace])
	}
	for _, name := range slices.Sorted(maps.Keys(live)) {
		if err := c.checkNamespace(ctx, report, name, live[name]); err != nil {
			return nil, err
		}
	}
	for _, name := range c.namespacesThatHadData() {
		if _, checked := live[name]; checked {
			continue
		}
		facts, plan, err := c.planRecovery(ctx, name)
		if err != nil {
			return nil, err
		}
		if facts.Target == nil {
			c.reportDeletedNamespace(report, facts, plan)
		} else {
			c.reportLosses(report, facts, plan)
		}
	}
	return report, c.checkNamespacesWithoutData(ctx, report, live)
}

func (c *Checker) checkNamespace(ctx context.Context, report *Report, name string, live liveData) error {
	facts, plan, err := c.planRecovery(ctx, name)
	if err != nil {
		return err
	}
	c.noteRunningMachines(report, name, plan.Objects)
	if facts.Target == nil || facts.Target.DeletionTimestamp != nil {
		c.reportGone(report, facts, plan)
		return nil
	}
	c.readMaxAge(report, facts.Target)
	if err := c.checkItems(ctx, report, name, live); err != nil {
		return err
	}
	if err := c.findObstacles(ctx, report, name, live); err != nil {
		return err
	}
	c.reportLosses(report, facts, plan)
	return c.checkSchedules(report, facts.Target, live, facts.Backups)
}

// planRecovery asks what `holdfast recover` would do.
func (c *Checker) planRecovery(ctx context.Context, namespace string) (points.Facts, points.Plan, error) {
	facts, err := c.library.Gather(ctx, namespace, namespace, points.Wish{})
	if err != nil {
		return facts, points.Plan{}, err
	}
	plan, err := points.Choose(facts, points.Wish{})
	return facts, plan, err
}

func (c *Checker) read(ctx context.Context, lister client.WithWatch, report *Report) error {
	velero, err := installed.Ask(ctx, c.Client, c.VeleroNamespace)
	if err != nil {
		return err
	}
	c.hasKubeVirtPlugin = velero.HasKubeVirtPlugin
	report.Notes = append(report.Notes, velero.Limits()...)
	if velero.Before(installed.Oldest) {
		report.find("VeleroTooOld", "", "%s in namespace %s is older than %s, the first that Holdfast supports. Upgrade it", velero, c.VeleroNamespace, installed.Oldest)
	}
	if !velero.HasPlugin {
		report.find("PluginMissing", "", "Velero in namespace %s does not have the Holdfast plugin, so it neither records nor restores snapshots. Run: velero plugin add", c.VeleroNamespace)
	}
	c.library, err = points.Open(ctx, lister, c.Options)
	if err != nil {
		return err
	}
	if c.library.VolumesDenied {
		report.Notes = append(report.Notes, "This account may not list PersistentVolumes, so the trash and Retain volumes were not looked at.")
	}
	return c.readStorage(ctx)
}

func (c *Checker) reportReading(report *Report, namespace string, reading points.Reading) {
	for _, warning := range reading.Useless {
		report.find("EmptyBackup", namespace, "%s", warning)
	}
	if reading.Unread {
		report.find("BackupsUnread", namespace, "namespace %s is not whole in the %d newest backups, and older ones were not read. Raise --max-backups", namespace, c.MaxBackups)
	}
}
