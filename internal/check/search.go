package check

import (
	"context"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// sought is a live claim or snapshot, and the best that the backups read so far have of it.
type sought struct {
	Item
	claim *corev1.PersistentVolumeClaim
	// handle is a snapshot's.
	handle string
}

// checkItems looks for each live claim and snapshot in ever older backups.
func (c *Checker) checkItems(ctx context.Context, report *Report, namespace string, live liveData) error {
	unfinished, err := c.unfinishedDisks(ctx, namespace, live.claims)
	if err != nil {
		return err
	}
	all := seek(live, unfinished)
	backedUp := false
	wanted := func(*velerov1.Backup) bool {
		return !backedUp || slices.ContainsFunc(all, func(one sought) bool { return lacksData(one.Item) })
	}
	reading, err := c.library.Read(ctx, namespace, wanted, func(backup *points.Backup) {
		if !backedUp {
			findUnlistedGaps(report, namespace, backup)
		}
		if !backedUp && len(all) == 0 && c.tooOld(backup.Backup, namespace) {
			report.find("BackupTooOld", namespace, "the newest backup of namespace %s, %s, is older than %s", namespace, backup.Name, c.maxAgeOf(namespace))
		}
		backedUp = true
		c.lookIn(backup, all)
	})
	c.reportReading(report, namespace, reading)
	if !backedUp && err == nil {
		report.find("NoBackup", namespace, "no backup was found that has namespace %s. Run: velero backup create NAME --include-namespaces %[1]s", namespace)
	}
	for _, one := range all {
		if one.Status == Lost && one.Reason == "" {
			one.Reason = "no backup has it"
		}
		one.Cost = costOf(one.Item, one.claim != nil && c.outlives(one.claim))
		report.Items = append(report.Items, one.Item)
	}
	return err
}

// outlives reports whether a claim's volume stays when the claim is deleted.
func (c *Checker) outlives(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimBound && slices.ContainsFunc(c.library.Volumes, func(volume corev1.PersistentVolume) bool {
		return volume.Name == claim.Spec.VolumeName && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain
	})
}

// seek starts each item that has data as Lost, until a backup shows otherwise.
func seek(live liveData, unfinishedDisks map[types.UID]bool) []sought {
	var all []sought
	for _, claim := range live.claims {
		all = append(all, sought{Item: unfound(archive.KindClaim, claim, protection.HasData(claim) && !unfinishedDisks[claim.UID]), claim: claim})
	}
	for _, snapshot := range live.snapshots {
		one := sought{Item: unfound(archive.KindSnapshot, snapshot, snapshot.content != nil)}
		if snapshot.content != nil {
			one.handle, one.Group = holds.HandleOf(snapshot.content).ID, holds.GroupOf(snapshot.content)
		}
		if group := snapshot.group; group != nil {
			one.GroupSnapshot = group.Name
			if one.Status == Lost && filters.LabelledOut(group) {
				one.Status = Excluded
			}
		}
		all = append(all, one)
	}
	return all
}

func unfound(kind string, object metav1.Object, hasData bool) Item {
	item := Item{Entry: archive.Entry{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}, Status: Lost}
	if !hasData {
		item.Status = NoData
	} else if filters.LabelledOut(object) {
		item.Status = Excluded
	}
	return item
}

// lookIn improves the items that lack data by what one backup has.
func (c *Checker) lookIn(backup *points.Backup, all []sought) {
	entries := backup.Entries
	positions := make(map[string]int, len(entries))
	for at, entry := range entries {
		positions[entry.Kind+"/"+entry.Name] = at
	}
	for i, one := range all {
		at, found := positions[one.Kind+"/"+one.Name]
		if !found || !lacksData(one.Item) {
			continue
		}
		// An object of the same name may be an earlier one, with other data. Entries lists the claims first.
		if one.claim != nil && isSameClaim(one.claim, backup, backup.Contents.Claims[at]) || one.claim == nil && entries[at].Handle == one.handle {
			all[i].Item = better(one.Item, c.judge(backup.Backup, entries[at]))
		}
	}
}

func isSameClaim(live *corev1.PersistentVolumeClaim, backup *points.Backup, archived archive.Claim) bool {
	return protection.Archived{UID: archived.UID, Volume: archived.Spec.VolumeName, HoldID: records.HoldID(backup.Backup), Storage: archived.Cover().Storage}.Is(live)
}
