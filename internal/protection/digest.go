package protection

import (
	"slices"
	"strings"
	"unique"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// Digest is what one backup has of each namespace, small enough to keep for as long as the backup exists.
// It has nothing that can change: whether a snapshot is still held is asked anew each time.
type Digest map[string]*part

// part is what a backup has of one namespace.
type part struct {
	// namespaceUID is "" if the backup lacks the Namespace object.
	namespaceUID types.UID
	// hasGaps says that it lacks objects that it cannot name.
	hasGaps bool
	// claims are those that had data to lose. snapshots are the users'.
	claims, snapshots []entry
	// withoutData are the claims that had none yet, such as one that was not bound or that CDI was filling.
	withoutData []types.UID
}

// entry is a claim or a user's snapshot. All but the handle is the same from backup to backup, and is kept once for all.
type entry struct {
	subject unique.Handle[subject]
	cover   unique.Handle[cover]
	handle  string
}

type subject struct {
	name   string
	uid    types.UID
	volume string
}

// cover is what has an entry's data, with what its driver's traits depend on.
type cover struct {
	kind                                    records.Cover
	driver, class, cluster, managedBy, node string
}

// NewDigest leaves out the namespaces of which a backup has nothing, or only a deletion's leftovers.
func NewDigest(backup *velerov1.Backup, contents *archive.Contents) Digest {
	digest, gaps := Digest{}, contents.UnlistedGaps()
	for name, counts := range contents.Counts {
		if len(counts) == 0 || contents.OnlyLeftovers(backup, name) {
			continue
		}
		had := &part{}
		if namespace := contents.Namespaces[name]; namespace != nil {
			had.namespaceUID = namespace.UID
		}
		for _, gap := range gaps {
			had.hasGaps = had.hasGaps || gap.Concerns(name)
		}
		// The name is cut from a file's path, which would otherwise stay in memory with it.
		digest[strings.Clone(name)] = had
	}
	for _, claim := range contents.Claims {
		switch had := digest[claim.Namespace]; {
		case had == nil:
		case claim.NeedsData():
			had.claims = append(had.claims, claimEntry(claim))
		default:
			had.withoutData = append(had.withoutData, claim.UID)
		}
	}
	for _, snapshot := range contents.Snapshots {
		if had := digest[snapshot.Namespace]; had != nil {
			had.snapshots = append(had.snapshots, snapshotEntry(snapshot))
		}
	}
	return digest
}

// ShareWith makes d use another digest's lists where its own are the same. Claims that Velero covers have no handle,
// so a further backup of them then costs nothing for each claim.
func (d Digest) ShareWith(other Digest) {
	for name, had := range d {
		if theirs := other[name]; theirs != nil && slices.Equal(had.claims, theirs.claims) {
			had.claims = theirs.claims
		}
	}
}

func claimEntry(claim archive.Claim) entry {
	who, record := subject{claim.Name, claim.UID, claim.Spec.VolumeName}, claim.Cover()
	switch {
	case record.Storage != nil:
		return newEntry(who, records.CoverHoldfast, *record.Storage)
	case record.Cover == records.CoverVeleroCSI:
		return newEntry(who, record.Cover, records.Storage{Driver: claim.Annotations[provisionerKey]})
	}
	return newEntry(who, record.Cover, records.Storage{})
}

// provisionerKey names a claim's driver.
const provisionerKey = "volume.kubernetes.io/storage-provisioner"

func snapshotEntry(snapshot archive.Snapshot) entry {
	if snapshot.Err != nil {
		return newEntry(subject{name: snapshot.Name}, records.CoverFailed, records.Storage{})
	}
	return newEntry(subject{name: snapshot.Name}, records.CoverHoldfast, snapshot.Storage)
}

func newEntry(who subject, kind records.Cover, storage records.Storage) entry {
	return entry{unique.Make(who), unique.Make(cover{kind, storage.Driver, storage.Class, storage.Cluster, storage.ManagedBy, storage.Node}), storage.Handle}
}

func (e entry) storage() records.Storage {
	kept := e.cover.Value()
	return records.Storage{Driver: kept.driver, Handle: e.handle, Class: kept.class, Cluster: kept.cluster, ManagedBy: kept.managedBy, Node: kept.node}
}

func (e entry) archived(holdID string) Archived {
	who := e.subject.Value()
	archived := Archived{UID: who.uid, Volume: who.volume, HoldID: holdID}
	if e.handle != "" {
		archived.Storage = new(e.storage())
	}
	return archived
}
