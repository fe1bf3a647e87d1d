package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/drill"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// mostCopiesNamed bounds the places that are named for a claim's earlier data.
const mostCopiesNamed = 4

// reportLosses names the claims that a live namespace has lost already: those that were deleted, and those that were replaced.
func (c *Checker) reportLosses(report *Report, facts points.Facts, plan points.Plan) {
	namespace, anyLost := facts.Name, false
	// Halfway through a swap, claims are missing on purpose.
	if findUnfinishedSwaps(report, namespace, facts.Live, c.library.Volumes) {
		return
	}
	for _, claim := range plan.ToBringBack() {
		switch {
		case claim.Live == nil:
			report.Items = append(report.Items, c.deletedItem(facts, claim))
		case claim.Replaced:
			c.reportReplacement(report, namespace, claim)
		default:
			continue // It is Terminating, or a placeholder, and has a finding of its own.
		}
		anyLost = true
	}
	if anyLost {
		report.Recover = append(report.Recover, c.recoverCommand(namespace))
		report.Commands = append(report.Commands, c.recoverCommand(namespace))
	}
	// A claim that was deleted on purpose is no reason to fail, whatever its recovery would take.
	plan.Mixed = nil
	reportCaveats(report, namespace, plan)
}

func (c *Checker) deletedItem(facts points.Facts, claim points.Claim) Item {
	item := c.itemOf(facts, claim)
	item.Status = Deleted
	item.Reason = fmt.Sprintf("it was deleted, and its data is in %s. Run: %s", claim.Describe(), c.recoverCommand(facts.Name, claim.Name))
	return item
}

func (c *Checker) reportReplacement(report *Report, namespace string, claim points.Claim) {
	var places []string
	for _, source := range claim.Earlier[:min(len(claim.Earlier), mostCopiesNamed)] {
		places = append(places, source.Describe())
	}
	earlier := "its earlier data is in " + strings.Join(places, ", ")
	for i, item := range report.Items {
		if item.Kind == archive.KindClaim && item.Namespace == namespace && item.Name == claim.Name {
			report.Items[i].Replacement, report.Items[i].Reason = true, earlier
		}
	}
	report.find("Replacement", namespace, "claim %s/%s was made anew at %s, and not from the data that it had before: %s. If it was meant to start afresh, run: kubectl annotate pvc -n %[1]s %[2]s %[5]s=true",
		namespace, claim.Name, points.FormatTime(claim.Live.CreationTimestamp.Time), earlier, keys.Accepted)
}

// reportDeletedNamespace is for a namespace that nobody asked about. It may have been deleted on purpose, so it fails nothing.
func (c *Checker) reportDeletedNamespace(report *Report, facts points.Facts, plan points.Plan) {
	listed := len(report.Items)
	for _, claim := range plan.ToBringBack() {
		if claim.Kind == points.FromTrash || c.Now.Sub(claim.At) < points.SettlesAfter {
			item := c.itemOf(facts, claim)
			item.Status = Deleted
			item.Reason = fmt.Sprintf("its namespace was deleted, and its data is in %s", claim.Describe())
			report.Items = append(report.Items, item)
		}
	}
	if len(report.Items) > listed {
		report.Recover = append(report.Recover, c.recoverCommand(facts.Name))
	}
}

// namespacesThatHadData returns those of which a volume, or a recent backup, is left.
func (c *Checker) namespacesThatHadData() []string {
	names := map[string]bool{}
	for _, volume := range c.library.Volumes {
		if trash.InTrash(&volume) {
			names[volume.Spec.ClaimRef.Namespace] = true
		}
	}
	for _, standing := range c.library.Standings {
		for _, entry := range standing.Entries {
			if claim, isCut := holds.CutOf(entry.Content); isCut && c.Now.Sub(entry.Content.CreationTimestamp.Time) < points.SettlesAfter {
				names[claim.Namespace] = true
			}
		}
	}
	// Claims that Velero covers by its own means leave no content.
	for _, backup := range c.library.Backups {
		if c.Now.Sub(backup.Status.StartTimestamp.Time) >= points.SettlesAfter {
			break
		}
		for _, name := range filters.NamedNamespaces(backup) {
			names[name] = true
		}
		if contents := c.library.Contents[backup.Name]; contents != nil {
			for _, claim := range contents.Claims {
				names[claim.Namespace] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(names)), func(name string) bool { return strings.HasPrefix(name, drill.NamePrefix) })
}
