// Package points says what a namespace can be brought back from: the trash, Released Retain volumes, backups and
// dangling snapshots. A Library gathers the Facts, and the pure Choose makes the Plan that check shows and recover carries out.
//
// Claims are known by name, and one name can have had several claims. A claim continues an earlier one if it has that one's
// volume, or was restored from its snapshot. Otherwise it is a replacement, such as the blank claim that GitOps makes after
// a deletion, and the earlier data is preferred to its own. The annotation keys.Accepted says that a claim is no replacement:
// recover puts it on each claim that it brings back, and a person on one that was started afresh on purpose.
package points

import (
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// Wish is what a person asked for. The zero value asks for the latest bytes of all that is missing.
type Wish struct {
	// Claims picks claims by name, also those that were deleted long ago.
	Claims []string
	// FromBackup asks for that backup's bytes. A live claim that is in order gets them only if Claims names it.
	FromBackup string
	// MixMoments lets the claims of one pod, StatefulSet, group or custom resource come from different times.
	MixMoments bool
}

// Kind is where a claim's bytes are.
type Kind string

// The kinds.
const (
	// FromNowhere is a claim whose data nothing has.
	FromNowhere Kind = "none"
	// FromLive is a claim that exists and is in order. Nothing is to be done.
	FromLive Kind = "live"
	// FromTrash and FromRetainedVolume have the claim's last write.
	FromTrash          Kind = "trash"
	FromRetainedVolume Kind = "retained-volume"
	FromBackup         Kind = "backup"
	FromSnapshot       Kind = "dangling-snapshot"
)

// IsVolume reports whether the claim is to be bound to the volume that it had.
func (k Kind) IsVolume() bool { return k == FromTrash || k == FromRetainedVolume }

// Source is one copy of a claim's data.
type Source struct {
	Kind Kind
	// At is the time of its bytes.
	At time.Time
	// Volume is set if Kind.IsVolume. It is still Bound while its claim is Terminating, and Available if it is reserved already.
	Volume *corev1.PersistentVolume
	// Backup and Archived are set for FromBackup. Archived has the record, whose data may be Velero's own to restore.
	Backup   *velerov1.Backup
	Archived archive.Claim
	// Snapshot is set for FromSnapshot.
	Snapshot snapshots.Rebinding
	// Manifest is the claim as it was, with its UID, volumeName and data source. It is shared, and must be copied before an edit.
	Manifest *corev1.PersistentVolumeClaim
}

// Claim is what a recovery does for one name.
type Claim struct {
	Name string
	Source
	// Live has the name in the target namespace now, or is nil. Unless Kind is FromLive or FromNowhere, it must
	// give way: it is a replacement, a placeholder, without its data, Terminating, or the wish asked for other bytes.
	Live *corev1.PersistentVolumeClaim
	// Replaced says that the newest claim of this name, live or not, is a replacement, whose data is passed over.
	Replaced bool
	// Earlier has the copies of the claims that had the name before a replacement, newest first.
	Earlier []Source
	// Reason says why the Kind is FromNowhere.
	Reason string
}

// Plan is the best way back for one namespace.
type Plan struct {
	// Objects is the backup that gives the other objects and the users' snapshots. Without one they must come from Git.
	// It need not be the backup that any claim comes from.
	Objects *Backup
	// Claims are sorted by name. Without names in the wish they are all that is missing or live.
	Claims []Claim
	// Older are claims that were deleted before the rest, and are in no trash. They come back only by name.
	Older []Claim
	// Dangling are the users' snapshots that storage kept, and that Objects does not bring.
	Dangling []snapshots.Rebinding
	// Passed is the newest backup, if an older one was preferred because this one lacks data, or is of replacements.
	Passed *Backup
	// Mixed has the groups of claims that belong together and would come from different moments.
	// The plan must not be carried out while there is one, and there is none with MixMoments.
	Mixed [][]string
	// Warnings are for the person who must agree to the plan.
	Warnings []string
	// Unknown says that there is no trace of the namespace, as after a typo.
	Unknown bool
}

// ToBringBack returns the claims that need work, and can be helped.
func (p Plan) ToBringBack() []Claim {
	var claims []Claim
	for _, claim := range p.Claims {
		if claim.Kind != FromLive && claim.Kind != FromNowhere {
			claims = append(claims, claim)
		}
	}
	return claims
}
