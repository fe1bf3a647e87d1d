package check

import (
	"cmp"
	"fmt"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// Status is what would become of one claim or snapshot.
type Status string

// The statuses.
const (
	Safe Status = "safe"
	// NoData has nothing to lose.
	NoData Status = "no-data"
	// Excluded has Velero's exclude-from-backup label.
	Excluded Status = "excluded"
	TooOld   Status = "too-old"
	// NotHeld is recorded, but nothing here keeps its snapshot in storage.
	NotHeld Status = "not-held"
	Lost    Status = "lost"
	// Deleted is gone already, and can come back.
	Deleted Status = "deleted"
)

func (s Status) fine() bool { return s == Safe || s == NoData || s == Excluded || s == Deleted }

// Item is a claim or a snapshot, and the newest backup that has its data.
type Item struct {
	archive.Entry
	Status Status    `json:"status"`
	Backup string    `json:"backup,omitempty"`
	Taken  time.Time `json:"taken,omitzero"`
	// Cost is set for an item that exists.
	Cost Cost `json:"cost,omitempty"`
	// Replacement says that the claim was made anew, and has not the data of the earlier claim of its name.
	Replacement bool `json:"replacement,omitempty"`
	// Source is where a claim that is gone would come back from, and Volume the PersistentVolume if it is that.
	Source points.Kind `json:"source,omitempty"`
	Volume string      `json:"volume,omitempty"`
}

// Cost is what deleting an item now would lose.
type Cost string

// The costs.
const (
	CostsNothing Cost = "nothing"
	// CostsRecentWrites are those since the item's backup was Taken.
	CostsRecentWrites Cost = "recent-writes"
	CostsEverything   Cost = "everything"
)

// costOf takes volumeKept for a claim whose volume outlives it, in the trash or by its own policy.
func costOf(item Item, volumeKept bool) Cost {
	switch {
	case item.Status == NoData || volumeKept:
		return CostsNothing
	case item.Status != Safe && item.Status != TooOld:
		return CostsEverything
	case item.Kind == archive.KindSnapshot:
		return CostsNothing
	}
	return CostsRecentWrites
}

// judge says what an entry of a backup is worth.
func (c *Checker) judge(backup *velerov1.Backup, entry archive.Entry) Item {
	item := Item{Entry: entry, Status: Safe, Backup: backup.Name, Taken: backup.Status.StartTimestamp.Time}
	caveat := c.caveatOf(backup, entry)
	switch {
	case entry.Cover != records.CoverHoldfast && !entry.Cover.ByVelero():
		item.Status, item.Backup, item.Taken = Lost, "", time.Time{}
		item.Reason = fmt.Sprintf("backup %s has no data for it: %s", backup.Name, cmp.Or(entry.Reason, "it was not bound then"))
	case entry.Lost():
		item.Status, item.Reason = NotHeld, cmp.Or(entry.Reason, "no content has the backup's hold, so its snapshot may be gone. Back up again")
	case caveat.Useless:
		item.Status, item.Reason = Lost, caveat.Reason
	case caveat.Reason != "":
		item.Status, item.Reason = NotHeld, caveat.Reason
	case c.tooOld(backup, entry.Namespace):
		item.Status, item.Reason = TooOld, "its newest backup is older than "+c.maxAgeOf(entry.Namespace).String()
	}
	return item
}

func (c *Checker) tooOld(backup *velerov1.Backup, namespace string) bool {
	maxAge := c.maxAgeOf(namespace)
	return maxAge > 0 && c.Now.Sub(backup.Status.StartTimestamp.Time) > maxAge
}

func (c *Checker) maxAgeOf(namespace string) time.Duration {
	return cmp.Or(c.MaxAge, c.ownMaxAge[namespace])
}

// lacksData is true while an older backup could do better.
func lacksData(item Item) bool { return item.Status == Lost || item.Status == NotHeld }

// better keeps what the newer backup said, unless the older one has more.
func better(newer, older Item) Item {
	if !lacksData(older) || newer.Status == Lost && (older.Status == NotHeld || newer.Reason == "") {
		return older
	}
	return newer
}

// findUnlistedGaps names what the backup that a recovery would use lacks, besides claims and snapshots.
func findUnlistedGaps(report *Report, namespace string, backup *points.Backup) {
	if gaps := backup.Contents.UnlistedGaps(); len(gaps) > 0 {
		report.find("ObjectsMissing", namespace, "backup %s lacks objects of namespace %s: %s. See: holdfast describe backup %[1]s", backup.Name, namespace, gaps[0].Message)
	}
}
