package monitor

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/protection"
)

const (
	// deletionShownFor is how long a deleted namespace has the series that says so.
	deletionShownFor = 24 * time.Hour
	// dataCountsFor covers a prune or an uninstall, which deletes the claims first and then their namespace.
	dataCountsFor = 10 * time.Minute
)

// deletions remembers what the cluster soon stops showing: a namespace that the trash did not protect leaves no trace.
type deletions struct {
	hadData map[string]sighting
	deleted map[string]time.Time
}

// sighting is the last time that a namespace was seen alive with data.
type sighting struct {
	uid types.UID
	at  time.Time
}

// note returns the statuses with each recent deletion, and with none that is older. It adds those of which nothing else is left.
func (d *deletions) note(statuses []protection.Status, now time.Time) []protection.Status {
	if d.deleted == nil {
		d.hadData, d.deleted = map[string]sighting{}, map[string]time.Time{}
	}
	byName := map[string]protection.Status{}
	for _, status := range statuses {
		byName[status.Name] = status
		if status.Deleted.After(d.deleted[status.Name]) {
			d.deleted[status.Name] = status.Deleted
		}
	}
	for name, seen := range d.hadData {
		// GitOps may have made another of that name since the last look.
		switch status := byName[name]; {
		case !status.Lives() || status.Namespace.UID != seen.uid:
			if d.deleted[name].Before(seen.at.Truncate(time.Second)) {
				d.deleted[name] = now
			}
			delete(d.hadData, name)
		case now.Sub(seen.at) > dataCountsFor:
			delete(d.hadData, name)
		}
	}
	maps.DeleteFunc(d.deleted, func(_ string, at time.Time) bool { return now.Sub(at) > deletionShownFor })
	for i, status := range statuses {
		statuses[i].Deleted = d.deleted[status.Name]
		if status.Lives() && status.HasData() {
			d.hadData[status.Name] = sighting{status.Namespace.UID, now}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.deleted)) {
		if _, listed := byName[name]; !listed {
			statuses = append(statuses, protection.Status{Name: name, Deleted: d.deleted[name]})
		}
	}
	return statuses
}
