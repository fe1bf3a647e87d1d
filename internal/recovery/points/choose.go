package points

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// choice is a Claim, and the lineage that it is to get back.
type choice struct {
	Claim
	lineage lineage
	passed  history
	// restoredAlready is the backup that was asked for, if the live claim came from it.
	restoredAlready *Backup
}

// Choose returns the best way back. Its error says what is wrong with the wish.
func Choose(facts Facts, wish Wish) (Plan, error) {
	var only *Backup
	if wish.FromBackup != "" {
		at := slices.IndexFunc(facts.Backups, func(backup *Backup) bool { return backup.Name == wish.FromBackup })
		if at < 0 {
			return Plan{}, fmt.Errorf("backup %s has nothing of namespace %s. See: holdfast describe backup %[1]s", wish.FromBackup, facts.Name)
		}
		only = facts.Backups[at]
	}
	histories := facts.histories()
	var all []*choice
	for _, name := range slices.Sorted(maps.Keys(histories)) {
		all = append(all, facts.chooseFor(name, histories[name], slices.Contains(wish.Claims, name), only))
	}

	var plan Plan
	base := only
	if only == nil {
		base = facts.chooseBackups(&plan, all)
	} else {
		plan.Objects = only
	}
	wanted, err := facts.pick(&plan, all, wish, base)
	if err != nil {
		return Plan{}, err
	}
	wanted = facts.withoutHalfCopiedDisks(&plan, wanted, wish)
	if !wish.MixMoments {
		facts.keepMomentsTogether(&plan, wanted, all)
	}
	for _, chosen := range wanted {
		plan.Claims = append(plan.Claims, chosen.Claim)
		plan.Warnings = append(plan.Warnings, chosen.warnings(facts.Name)...)
	}
	facts.addDangling(&plan, wish)
	plan.Unknown = (facts.Target == nil || facts.isMapped()) && len(facts.Backups)+len(facts.Volumes)+len(facts.Dangling)+len(facts.Useless) == 0 && !facts.Unread
	return plan, nil
}

// chooseFor finds one claim's latest bytes, or with only those of that backup.
func (f Facts) chooseFor(name string, all history, byName bool, only *Backup) *choice {
	c := &choice{Claim: Claim{Name: name}}
	if at := slices.IndexFunc(f.Live, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Name == name }); at >= 0 {
		c.Live = f.Live[at]
	}
	c.lineage, c.passed = all.choose(byName)
	// Under a mapping, a claim of the target that continues nothing has only its name in common with the one that is wanted.
	if f.isMapped() && len(all) > 1 && len(c.lineage) == 1 && c.lineage.isLive() && !Accepted(c.Live) {
		if !byName {
			c.Source = Source{Kind: FromNowhere, Manifest: c.Live}
			c.Reason = "namespace " + f.Target.Name + " has another claim of that name. To replace it, name it in the command"
			return c
		}
		c.lineage, c.passed = all[1:].choose(byName)
	}
	c.Replaced = len(c.passed) > 0
	if c.Replaced {
		c.Earlier = c.lineage.copies()
	} else if c.lineage.startedBlank() {
		c.Earlier = all.before(c.lineage).copies()
	}
	if only != nil && (byName || !c.lineage.isLive()) {
		c.takeFrom(only, all)
	} else {
		c.takeLatest(byName)
	}
	return c
}

func (c *choice) takeFrom(backup *Backup, all history) {
	c.Source, c.Reason = Source{Kind: FromNowhere, Manifest: c.lineage[0].Manifest}, "backup "+backup.Name+" does not have it"
	for _, one := range all {
		if seen, found := one.in(backup); found {
			c.lineage, c.Source, c.Reason = one, seen.Source, seen.lacking
		}
	}
	// Running the command again must not swap the same bytes in again.
	if c.Kind != FromBackup || !c.lineage.isLive() {
		return
	}
	storage := c.Archived.Cover().Storage
	if storage != nil && snapshots.RestoredFrom(c.Live, *storage) || c.Live.Annotations[keys.RestoredFrom] == records.HoldID(backup.Backup) {
		c.Source, c.restoredAlready = c.lineage[0].Source, backup
	}
}

func (c *choice) takeLatest(byName bool) {
	newest := slices.IndexFunc(c.lineage, sighting.hasData)
	if newest < 0 {
		c.Source, c.Reason = c.lineage[0].Source, c.lineage[0].lacking
		return
	}
	c.Source = c.lineage[newest].Source
	switch {
	case c.Kind == FromBackup:
		// The claims that a half-failed backup does have come from the whole one too, to be of one moment.
		if seen, _ := c.lineage.in(best(c.lineage.backups())); seen.Kind == FromBackup {
			c.Source = seen.Source
		}
	case c.Kind == FromLive && byName:
		if volume, found := c.volumeWithLaterWrites(); found {
			c.Source = volume
		}
	}
}

// volumeWithLaterWrites returns the old volume of a live claim that was restored from a backup.
func (c *choice) volumeWithLaterWrites() (Source, bool) {
	if !c.lineage.isLive() || !snapshots.HasWorkingSource(c.Live) {
		return Source{}, false
	}
	copies := c.lineage.copies()
	at := slices.IndexFunc(copies, func(source Source) bool { return source.Kind.IsVolume() })
	if at < 0 || c.Live.CreationTimestamp.Sub(copies[at].At) > SettlesAfter {
		return Source{}, false
	}
	return copies[at], true
}

// chooseBackups sets the backup that gives the objects, and returns the one that shows which claims there were.
func (f Facts) chooseBackups(plan *Plan, all []*choice) *Backup {
	// A backup from after a replacement was made is of a namespace that GitOps made again, without its generated Secrets.
	usable := slices.DeleteFunc(slices.Clone(f.Backups), func(backup *Backup) bool {
		return slices.ContainsFunc(all, func(c *choice) bool {
			return slices.ContainsFunc(c.passed, func(passed lineage) bool {
				_, has := passed.in(backup)
				return has || backup.Taken().After(passed.born()) && !passed.born().IsZero()
			})
		})
	})
	if len(usable) == 0 {
		usable = f.Backups
	}
	base := best(usable)
	if base == nil {
		return nil
	}
	if base != f.Backups[0] {
		plan.Passed = f.Backups[0]
	}
	plan.Objects = base
	for _, older := range usable[slices.Index(usable, base)+1:] {
		if older.isFullerThan(plan.Objects, f.Name) {
			plan.Objects = older
		}
	}
	if plan.Objects != base {
		plan.Warnings = append(plan.Warnings, fmt.Sprintf("The filters of backup %s left objects out, so the older %s gives them.", base.Name, plan.Objects.Name))
	}
	return base
}

// pick returns the claims that the wish names, or else all that were there at the loss.
func (f Facts) pick(plan *Plan, all []*choice, wish Wish, base *Backup) ([]*choice, error) {
	for _, name := range wish.Claims {
		known := slices.ContainsFunc(all, func(c *choice) bool { return c.Name == name })
		if !known && !slices.ContainsFunc(f.Dangling, func(snapshot Dangling) bool { return snapshot.Name == name }) {
			return nil, fmt.Errorf("nothing is known of a claim %s/%s: no volume or backup has it. See: holdfast check %[1]s", f.Name, name)
		}
	}
	var wanted []*choice
	for _, c := range all {
		switch {
		case len(wish.Claims) > 0 && !slices.Contains(wish.Claims, c.Name):
		case len(wish.Claims) > 0 || c.wasThereAtTheLoss(base, wish.FromBackup != ""):
			wanted = append(wanted, c)
		case c.Kind != FromNowhere:
			plan.Older = append(plan.Older, c.Claim)
		}
	}
	return wanted, nil
}

// wasThereAtTheLoss is false for a claim that had gone by the time of the backup, unless it is in the trash.
func (c *choice) wasThereAtTheLoss(base *Backup, onlyBase bool) bool {
	_, inBase := c.lineage.in(base)
	if onlyBase {
		return inBase || c.Kind == FromLive
	}
	return base == nil || inBase || c.Live != nil || c.Kind == FromTrash || !c.lineage[0].At.Before(base.Taken())
}

func (c *choice) warnings(namespace string) []string {
	title := namespace + "/" + c.Name
	var warnings []string
	for _, passed := range c.passed {
		if copies := passed.copies(); len(copies) > 0 && !passed.isLive() {
			warnings = append(warnings, fmt.Sprintf("%s was made anew at %s, and not from its earlier data. The earlier data is chosen. The newer claim's is in %s.",
				title, FormatTime(passed.born()), copies[0].Describe()))
		}
	}
	if !c.Replaced && len(c.Earlier) > 0 {
		warnings = append(warnings, fmt.Sprintf("%s was made anew at %s, and has been in use since. The data from before that is in %s.", title, FormatTime(c.lineage.born()), c.Earlier[0].Describe()))
	}
	if c.restoredAlready != nil {
		warnings = append(warnings, fmt.Sprintf("%s came from backup %s already, and keeps what was written since. To go back to the backup's bytes, run: holdfast rollback %s %s --from-backup %[2]s",
			title, c.restoredAlready.Name, c.Live.Namespace, c.Name))
	}
	if volume, found := c.volumeWithLaterWrites(); found && c.Kind == FromLive {
		warnings = append(warnings, fmt.Sprintf("%s was restored from a backup, and its writes up to %s are still in %s. To go back to those, run: holdfast recover %s %s",
			title, FormatTime(volume.At), volume.Describe(), namespace, c.Name))
	}
	return warnings
}

// addDangling lists the snapshots to rebind. If nothing else is left of the namespace's data, each volume's newest becomes a claim.
func (f Facts) addDangling(plan *Plan, wish Wish) {
	// A live claim with a snapshot's name is what an earlier run of this recovery made of it.
	hasOtherData := func(claim Claim) bool {
		return claim.Kind == FromLive && !slices.ContainsFunc(f.Dangling, func(snapshot Dangling) bool { return snapshot.Name == claim.Name })
	}
	nothingElse := plan.Objects == nil && len(f.Volumes) == 0 && !slices.ContainsFunc(plan.Claims, hasOtherData)
	taken := map[string]bool{}
	for _, snapshot := range slices.SortedStableFunc(slices.Values(f.Dangling), func(a, b Dangling) int { return b.Created.Compare(a.Created) }) {
		restored := plan.Objects != nil && slices.ContainsFunc(plan.Objects.Entries, func(entry archive.Entry) bool { return entry.Handle == snapshot.ID })
		if !restored {
			plan.Dangling = append(plan.Dangling, snapshot.Rebinding)
		}
		volume := cmp.Or(snapshot.VolumeHandle, snapshot.ID)
		asClaim := slices.Contains(wish.Claims, snapshot.Name) || len(wish.Claims) == 0 && nothingElse && !taken[volume]
		taken[volume] = true
		if asClaim && !slices.ContainsFunc(plan.Claims, func(claim Claim) bool { return claim.Name == snapshot.Name }) {
			plan.Claims = append(plan.Claims, claimFrom(snapshot.Rebinding, f.Name))
			plan.Warnings = append(plan.Warnings, fmt.Sprintf("Nothing says which claim snapshot %s was taken of, so its claim gets the snapshot's name.", snapshot.Name))
		}
	}
	slices.SortFunc(plan.Dangling, func(a, b snapshots.Rebinding) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(plan.Claims, func(a, b Claim) int { return cmp.Compare(a.Name, b.Name) })
}

func claimFrom(snapshot snapshots.Rebinding, namespace string) Claim {
	manifest := &corev1.PersistentVolumeClaim{}
	manifest.Namespace, manifest.Name = namespace, snapshot.Name
	manifest.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	manifest.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(snapshot.Bytes, resource.BinarySI)}
	return Claim{Name: snapshot.Name, Source: Source{Kind: FromSnapshot, At: snapshot.Created, Snapshot: snapshot, Manifest: manifest}}
}

// Describe names a source, as in "its data is in ...".
func (s Source) Describe() string {
	if s.Kind.IsVolume() && s.Volume.Status.Phase == corev1.VolumeBound {
		return "volume " + s.Volume.Name + ", whose claim is being deleted"
	}
	switch s.Kind {
	case FromTrash:
		return "the trash, as volume " + s.Volume.Name
	case FromRetainedVolume:
		return "the Released volume " + s.Volume.Name
	case FromBackup:
		return "backup " + s.Backup.Name
	case FromSnapshot:
		return "the dangling snapshot " + s.Snapshot.Name
	case FromLive:
		return "the live claim"
	case FromNowhere:
	}
	return "nothing"
}

// FormatTime is how plans show a time.
func FormatTime(t time.Time) string { return t.UTC().Format(time.RFC3339) }
