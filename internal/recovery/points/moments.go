package points

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-dev/holdfast/internal/velero/archive"
)

// moment is equal for sources whose bytes fit together. A volume and a live claim both have the last write.
func (s Source) moment() string {
	if s.Kind == FromBackup {
		return "backup " + s.Backup.Name
	}
	return "latest"
}

// keepMomentsTogether takes the claims of one pod, StatefulSet, group or custom resource from one backup, if they would otherwise come from
// several moments: a database with its data from one time and its log from another does not start.
func (f Facts) keepMomentsTogether(plan *Plan, wanted, all []*choice) {
	for _, group := range f.groups(all) {
		// A member that is not asked for counts only if it is there.
		members := slices.DeleteFunc(group, func(c *choice) bool {
			return c.Kind == FromNowhere || !slices.Contains(wanted, c) && c.Kind != FromLive
		})
		if !slices.ContainsFunc(members, func(c *choice) bool { return c.moment() != members[0].moment() }) && !f.podRanOnAReplacement(members) {
			continue
		}
		var names []string
		for _, member := range members {
			names = append(names, member.Name)
		}
		common := f.commonBackup(members)
		if common == nil {
			plan.Mixed = append(plan.Mixed, names)
			continue
		}
		for _, member := range members {
			if member.Kind.IsVolume() {
				plan.Warnings = append(plan.Warnings, fmt.Sprintf("%s/%s has newer bytes in %s, but comes from backup %s so that %s are of one moment.",
					f.Name, member.Name, member.Describe(), common.Name, strings.Join(names, ", ")))
			}
			seen, _ := member.lineage.in(common)
			member.Source = seen.Source
		}
	}
}

// releaseLag is how much later than its claim's deletion a volume may be seen Released.
const releaseLag = time.Minute

// podRanOnAReplacement reports whether a pod went on writing to one claim after another of its claims was replaced.
// Between the pods of a StatefulSet that does not count: it is no more than a replica that was down for a while.
func (f Facts) podRanOnAReplacement(members []*choice) bool {
	for _, replaced := range members {
		for _, replacement := range replaced.passed {
			wentOn := func(other *choice) bool {
				since := replacement.born()
				stillUsed := other.Kind == FromLive || other.At.After(since.Add(releaseLag))
				return other != replaced && stillUsed && other.Manifest.CreationTimestamp.Time.Before(since) && f.shareAPod(replaced.Name, other.Name)
			}
			if replacement.first().Spec.VolumeName != "" && slices.ContainsFunc(members, wentOn) {
				return true
			}
		}
	}
	return false
}

func (f Facts) shareAPod(a, b string) bool {
	return slices.ContainsFunc(f.knownWorkloads(), func(known archive.Workloads) bool {
		return slices.ContainsFunc(known.Mounts, func(mounted []string) bool { return slices.Contains(mounted, a) && slices.Contains(mounted, b) })
	})
}

// knownWorkloads returns the namespace's workloads now, and in each backup.
func (f Facts) knownWorkloads() []archive.Workloads {
	workloads := []archive.Workloads{f.Workloads}
	for _, backup := range f.Backups {
		workloads = append(workloads, backup.Contents.Workloads[f.Name])
	}
	return workloads
}

// commonBackup returns the newest backup that has the data of all members. A live claim is never rolled back unasked.
func (f Facts) commonBackup(members []*choice) *Backup {
	for _, backup := range f.Backups {
		lacksOne := slices.ContainsFunc(members, func(c *choice) bool {
			seen, _ := c.lineage.in(backup)
			return c.Kind == FromLive || seen.Kind != FromBackup
		})
		if !lacksOne {
			return backup
		}
	}
	return nil
}

// groups joins the claims that any pod mounts together, any StatefulSet made, or any custom resource controls, now or in a backup.
func (f Facts) groups(all []*choice) [][]*choice {
	groupOf, names := map[string]int{}, make([]string, len(all))
	for i, c := range all {
		groupOf[c.Name], names[i] = i, c.Name
	}
	overlapping := f.ofOneApplication(names)
	for _, known := range f.knownWorkloads() {
		overlapping = append(overlapping, known.Groups(names)...)
	}
	for _, together := range overlapping {
		for _, name := range together[1:] {
			from, to := groupOf[name], groupOf[together[0]]
			for other, group := range groupOf {
				if group == from {
					groupOf[other] = to
				}
			}
		}
	}
	groups := make([][]*choice, len(all))
	for _, c := range all {
		groups[groupOf[c.Name]] = append(groups[groupOf[c.Name]], c)
	}
	return groups
}
