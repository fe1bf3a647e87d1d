package report

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/caveats"
	"github.com/holdfast-dev/holdfast/internal/drillresults"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
)

// Options say what to report on.
type Options struct {
	points.Options
	// Namespaces are all, if there are none.
	Namespaces []string
	// MaxAge is for the namespaces that set none.
	MaxAge time.Duration
	Now    time.Time
}

type gatherer struct {
	Options
	library *points.Library
	facts   protection.Facts
	// claims is by namespace.
	claims    map[string][]*corev1.PersistentVolumeClaim
	schedules []velerov1.Schedule
	drills    drillresults.History
	// schedulesUnknown and drillsUnknown say that the account may not list them.
	schedulesUnknown, drillsUnknown bool
	warnings                        []string
}

// Gather lists each kind once, downloads each backup at most once, and changes nothing.
func Gather(ctx context.Context, c client.WithWatch, options Options) (*Report, error) {
	g := &gatherer{Options: options}
	if err := g.readCluster(ctx, kube.ListOnce(c)); err != nil {
		return nil, err
	}
	if err := g.readSchedulesAndDrills(ctx); err != nil {
		return nil, err
	}
	names, err := g.chooseNamespaces()
	if err != nil {
		return nil, err
	}
	listings := map[string]points.Listing{}
	for _, name := range names {
		listing, err := g.library.List(ctx, name)
		if errors.Is(err, points.ErrBackupsUnread) && ctx.Err() == nil {
			listing.Warnings = append(listing.Warnings, err.Error())
		} else if err != nil {
			return nil, err
		}
		listings[name] = listing
	}
	for _, backup := range g.library.Backups {
		read := protection.Backup{Backup: backup, Unreadable: g.library.Unreadable[backup.Name] != nil}
		if contents := g.library.Contents[backup.Name]; contents != nil {
			read.Digest = protection.NewDigest(backup, contents)
		}
		g.facts.Backups = append(g.facts.Backups, read)
	}
	report := &Report{Made: g.Now, Cluster: g.library.Cluster, VeleroNamespace: g.VeleroNamespace, Namespaces: []Namespace{}, Warnings: g.warnings}
	for _, status := range protection.Assess(g.facts) {
		if listing, chosen := listings[status.Name]; chosen {
			report.Namespaces = append(report.Namespaces, g.describe(ctx, status, listing))
		}
	}
	sortWorstFirst(report.Namespaces)
	return report, nil
}

func (g *gatherer) readCluster(ctx context.Context, c client.WithWatch) (err error) {
	if g.library, err = points.Open(ctx, c, g.Options.Options); err != nil {
		return err
	}
	if g.library.VolumesDenied {
		return errors.New("a report needs the right to list PersistentVolumes, to see what the trash protects")
	}
	g.facts = protection.Facts{Volumes: g.library.Volumes, MaxAge: g.MaxAge, MaxBackups: g.MaxBackups, Now: g.Now}
	if g.facts.Namespaces, err = kube.ListAll(ctx, c, func(list *corev1.NamespaceList) []corev1.Namespace { return list.Items }); err != nil {
		return fmt.Errorf("listing namespaces: %w", err)
	}
	// With a mistyped one, every namespace would be said to have no backup.
	if !slices.ContainsFunc(g.facts.Namespaces, func(namespace corev1.Namespace) bool { return namespace.Name == g.VeleroNamespace }) {
		return fmt.Errorf("there is no namespace %s for Velero to be in. Check --velero-namespace", g.VeleroNamespace)
	}
	if len(g.library.Backups) == 0 {
		g.warnings = append(g.warnings, fmt.Sprintf("Namespace %s has no Backup that can be restored. If Velero is elsewhere, this report is wrong.", g.VeleroNamespace))
	}
	if g.facts.Claims, err = kube.ListAll(ctx, c, func(list *corev1.PersistentVolumeClaimList) []corev1.PersistentVolumeClaim { return list.Items }); err != nil {
		return fmt.Errorf("listing claims: %w", err)
	}
	g.claims = map[string][]*corev1.PersistentVolumeClaim{}
	for i, claim := range g.facts.Claims {
		g.claims[claim.Namespace] = append(g.claims[claim.Namespace], &g.facts.Claims[i])
	}
	for _, standing := range g.library.Standings {
		for _, entry := range standing.Entries {
			g.facts.Contents = append(g.facts.Contents, entry.Content)
		}
	}
	site := caveats.Site{Cluster: g.library.Cluster, Standings: g.library.Standings}
	err = site.ReadClassesAndNodes(ctx, c)
	g.facts.Site = caveats.Site{Cluster: site.Cluster, Classes: site.Classes, Nodes: site.Nodes}
	return err
}

func (g *gatherer) readSchedulesAndDrills(ctx context.Context) (err error) {
	g.schedules, err = kube.ListAll(ctx, g.library.Client, func(list *velerov1.ScheduleList) []velerov1.Schedule { return list.Items }, client.InNamespace(g.VeleroNamespace))
	g.schedulesUnknown = apierrors.IsForbidden(err)
	if g.schedulesUnknown {
		g.warnings = append(g.warnings, "This account may not list Schedules.")
	} else if err != nil && !kube.NotServed(err) {
		return fmt.Errorf("listing Schedules: %w", err)
	}
	g.drills, err = drillresults.Read(ctx, g.library.Client, g.VeleroNamespace)
	g.drillsUnknown = apierrors.IsForbidden(err)
	if g.drillsUnknown {
		g.warnings = append(g.warnings, "This account may not list the ConfigMaps that have the results of drills.")
		return nil
	}
	for _, unreadable := range g.drills.Unreadable {
		g.warnings = append(g.warnings, unreadable.Error())
	}
	return err
}

func (g *gatherer) chooseNamespaces() ([]string, error) {
	var known, worthListing []string
	for _, status := range protection.Assess(g.facts) {
		known = append(known, status.Name)
		hasAnything := status.Claims.Count+status.InTrash.Count+status.Held.Count > 0
		if hasAnything || status.Lives() && !protection.IsSystemNamespace(status.Name, g.VeleroNamespace) {
			worthListing = append(worthListing, status.Name)
		}
	}
	for _, name := range g.Namespaces {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no namespace %s, and nothing of it in the trash or held. For its backups, see: holdfast points %[1]s", name)
		}
	}
	if len(g.Namespaces) > 0 {
		return g.Namespaces, nil
	}
	return worthListing, nil
}

func (g *gatherer) describe(ctx context.Context, status protection.Status, listing points.Listing) Namespace {
	e := evidence{Status: status, drills: g.drills.ByNamespace[status.Name], schedulesUnknown: g.schedulesUnknown, drillsUnknown: g.drillsUnknown, now: g.Now}
	if status.Lives() {
		facts := protection.ScheduleFacts{Namespace: status.Namespace, Claims: g.claims[status.Name], Schedules: g.schedules, Backups: g.backupsRead(ctx, status.Name)}
		e.schedules, e.whyNoSchedule = protection.Scheduled(facts)
	}
	namespace := Namespace{
		Name: status.Name, Exists: status.Lives(), BackupsUnknown: e.backupsUnknown(), MaxAgeSeconds: status.MaxAge.Seconds(), Schedules: append([]string{}, e.schedules...),
		Claims: status.Claims, Excluded: status.Excluded, OutsideTrash: status.OutsideTrash, InTrash: status.InTrash, Held: status.Held,
		Points: withoutExcluded(listing.Items, g.claims[status.Name]), Drills: append([]drillresults.Result{}, e.drills...), Notes: listing.Warnings,
	}
	namespace.Grade, namespace.Concerns = grade(e)
	if status.Whole != nil {
		namespace.WholeBackup, namespace.WholeBackupTaken = status.Whole.Name, status.Whole.Status.StartTimestamp.Time
	}
	if !e.backupsUnknown() || status.Uncovered.Count == 0 {
		namespace.WithoutBackup = &status.Uncovered
	}
	return namespace
}

// backupsRead returns the newest of each Schedule among those that are downloaded already, so it cannot fail.
func (g *gatherer) backupsRead(ctx context.Context, namespace string) (read []*points.Backup) {
	seen := map[string]bool{}
	wanted := func(backup *velerov1.Backup) bool {
		return g.library.Contents[backup.Name] != nil && !seen[backup.Labels[velerov1.ScheduleNameLabel]]
	}
	_, _ = g.library.Read(ctx, namespace, wanted, func(backup *points.Backup) {
		read, seen[backup.Labels[velerov1.ScheduleNameLabel]] = append(read, backup), true
	})
	return read
}

// withoutExcluded does not hold it against a point that it lacks a claim which is labelled out of backups.
func withoutExcluded(all []points.Point, claims []*corev1.PersistentVolumeClaim) []points.Point {
	excluded := map[string]bool{}
	for _, claim := range claims {
		excluded[claim.Name] = filters.LabelledOut(claim)
	}
	for i := range all {
		all[i].Lacks = slices.DeleteFunc(all[i].Lacks, func(lack points.Lack) bool { return excluded[lack.What] && !lack.Failed })
	}
	return all
}
