package points

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// FromUsersSnapshot is a VolumeSnapshot that a user took. Only a person chooses one, so no Plan has it.
const FromUsersSnapshot Kind = "snapshot"

// FromUsersGroup is a VolumeGroupSnapshot. Its members are points too.
const FromUsersGroup Kind = "group-snapshot"

// Point is one thing that a namespace, or some of it, can be brought back from.
type Point struct {
	Kind Kind      `json:"kind"`
	Name string    `json:"name"`
	Time time.Time `json:"time,omitzero"`
	// Claims are those whose data it has.
	Claims []string `json:"claims"`
	Lacks  []Lack   `json:"lacks"`
}

// Lack is something that a point does not have.
type Lack struct {
	// What is a claim's name, or words for anything else.
	What string `json:"what"`
	Why  string `json:"why"`
	// Failed says that the point was meant to have it.
	Failed bool `json:"failed"`
}

// Listing is all of a namespace's points, newest first.
type Listing struct {
	Namespace string  `json:"namespace"`
	Exists    bool    `json:"exists"`
	Items     []Point `json:"items"`
	// Warnings name the backups that are of no use, or were not read.
	Warnings []string `json:"warnings,omitempty"`
}

// ErrBackupsUnread comes with a Listing that has all but some backups.
var ErrBackupsUnread = errors.New("the list lacks backups")

// List reads every point of a namespace, within MaxBackups.
func (l *Library) List(ctx context.Context, namespace string) (Listing, error) {
	facts := Facts{Name: namespace, Now: time.Now()}
	var err error
	if facts.Target, err = kube.Find[corev1.Namespace](ctx, l.Client, "", namespace); err != nil {
		return Listing{}, err
	}
	var live corev1.PersistentVolumeClaimList
	if err := l.Client.List(ctx, &live, client.InNamespace(namespace)); err != nil {
		return Listing{}, fmt.Errorf("listing claims: %w", err)
	}
	for i := range live.Items {
		facts.Live = append(facts.Live, &live.Items[i])
	}
	facts.Volumes = facts.outliving(l.Volumes, namespace)
	if facts.Dangling, err = l.dangling(ctx, facts, namespace); err != nil {
		return Listing{}, err
	}
	own, err := snapshots.ListUserSnapshots(ctx, l.Client, namespace)
	if err != nil {
		return Listing{}, err
	}
	candidates := 0
	wanted := func(backup *velerov1.Backup) bool {
		if archive.EmptyWarning(backup) == "" {
			candidates++
		}
		return true
	}
	reading, err := l.Read(ctx, namespace, wanted, func(backup *Backup) { facts.Backups = append(facts.Backups, backup) })
	listing := Listing{Namespace: namespace, Exists: facts.Target != nil && facts.Target.DeletionTimestamp == nil, Items: facts.points(own), Warnings: reading.Useless}
	if candidates > l.MaxBackups {
		listing.Warnings = append(listing.Warnings, fmt.Sprintf("Only the %d newest backups were read. For older ones, raise --max-backups.", l.MaxBackups))
	}
	if l.VolumesDenied {
		listing.Warnings = append(listing.Warnings, "This account may not list PersistentVolumes, so the trash was not looked at.")
	}
	if err != nil {
		return listing, fmt.Errorf("%w: %w", ErrBackupsUnread, err)
	}
	return listing, nil
}

// points reads and changes nothing.
func (f Facts) points(own []*holds.Snapshot) []Point {
	all := []Point{}
	add := func(kind Kind, name string, at time.Time, claim string, lacks ...Lack) {
		point := Point{Kind: kind, Name: name, Time: at, Claims: []string{}, Lacks: append([]Lack{}, lacks...)}
		if claim != "" && len(lacks) == 0 {
			point.Claims = []string{claim}
		}
		all = append(all, point)
	}
	for _, volume := range f.Volumes {
		switch {
		case isScratch(volume.Claim):
		case volume.InTrash:
			add(FromTrash, volume.Name, volume.Released, volume.Claim.Name)
		default:
			add(FromRetainedVolume, volume.Name, volume.Released, volume.Claim.Name)
		}
	}
	for _, snapshot := range own {
		taken := cmp.Or(ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{}).CreationTime, &snapshot.CreationTimestamp)
		var lacks []Lack
		if !snapshots.Ready(snapshot) || snapshot.DeletionTimestamp != nil {
			lacks = append(lacks, Lack{cmp.Or(ClaimOf(snapshot), "its data"), cmp.Or(snapshots.Complaint(snapshot), "it is not ready, or is being deleted"), true})
		}
		add(FromUsersSnapshot, snapshot.Name, taken.Time, ClaimOf(snapshot), lacks...)
	}
	all = append(all, groupPoints(own, all)...)
	for _, snapshot := range f.Dangling {
		if !snapshot.Present {
			add(FromSnapshot, snapshot.Name, snapshot.Created, "")
		}
	}
	for i := range f.Backups {
		all = append(all, f.backupPoint(i))
	}
	slices.SortStableFunc(all, func(a, b Point) int { return b.Time.Compare(a.Time) })
	return all
}

// groupPoints joins the points of the snapshots that one VolumeGroupSnapshot owns.
func groupPoints(own []*holds.Snapshot, single []Point) []Point {
	var joined []Point
	for _, snapshot := range own {
		owner := groups.OwnerOf(snapshot)
		if owner == nil {
			continue
		}
		member := single[slices.IndexFunc(single, func(point Point) bool { return point.Kind == FromUsersSnapshot && point.Name == snapshot.Name })]
		at := slices.IndexFunc(joined, func(point Point) bool { return point.Name == owner.Name })
		if at < 0 {
			at, joined = len(joined), append(joined, Point{Kind: FromUsersGroup, Name: owner.Name, Time: member.Time, Claims: []string{}, Lacks: []Lack{}})
		}
		joined[at].Claims = slices.Sorted(slices.Values(slices.Concat(joined[at].Claims, member.Claims)))
		joined[at].Lacks = append(joined[at].Lacks, member.Lacks...)
	}
	return joined
}

// backupPoint judges a backup by its own account, by the live claims, and by the backup before it.
func (f Facts) backupPoint(at int) Point {
	backup := f.Backups[at]
	point := Point{Kind: FromBackup, Name: backup.Name, Time: backup.Taken(), Claims: []string{}, Lacks: []Lack{}}
	known := map[string]bool{}
	for i, entry := range backup.Entries {
		why := cmp.Or(entry.Reason, "nothing holds its snapshot any more")
		switch {
		case entry.Kind != archive.KindClaim:
			if backup.lacks(i) {
				point.Lacks = append(point.Lacks, Lack{"snapshot " + cmp.Or(entry.Name, "*"), why, true})
			}
			continue
		case isScratch(backup.Contents.Claims[i].PersistentVolumeClaim):
		case backup.lacks(i):
			point.Lacks = append(point.Lacks, Lack{entry.Name, why, entry.Lost()})
		case backup.NeedsData(i):
			point.Claims = append(point.Claims, entry.Name)
		default:
			continue
		}
		known[entry.Name] = true
	}
	absent := func(claim *corev1.PersistentVolumeClaim, why string) {
		if !known[claim.Name] && !isScratch(claim) && claim.Status.Phase == corev1.ClaimBound {
			known[claim.Name] = true
			point.Lacks = append(point.Lacks, Lack{claim.Name, why, false})
		}
	}
	for _, claim := range f.Live {
		absent(claim, "it is newer, or was left out")
	}
	if at+1 < len(f.Backups) {
		for _, archived := range f.Backups[at+1].Contents.Claims {
			absent(archived.PersistentVolumeClaim, "the backup before has it")
		}
	}
	if gaps := backup.Contents.UnlistedGaps(); len(gaps) > 0 {
		point.Lacks = append(point.Lacks, Lack{"some objects", gaps[0].Message, true})
	} else if filters.Narrowed(backup.Backup) {
		point.Lacks = append(point.Lacks, Lack{"some objects", "its filters leave them out", false})
	}
	return point
}

// ClaimOf returns the claim that a VolumeSnapshot was taken of, also after a restore, or "" if nothing says.
func ClaimOf(snapshot *holds.Snapshot) string {
	original := snapshot.Spec.Source
	if original.PersistentVolumeClaimName == nil {
		original = snapshotv1.VolumeSnapshotSource{}
		_ = json.Unmarshal([]byte(snapshot.Annotations[keys.OriginalSource]), &original)
	}
	return ptr.Deref(original.PersistentVolumeClaimName, "")
}
