package holds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// arrivalGrace is how long a fresh content waits for its VolumeSnapshot, and a working
// pair for its claim, before the restore that made it is taken to have died.
const arrivalGrace = 10 * time.Minute

// Standing is one handle with all its contents, and the verdict on them.
type Standing struct {
	Handle  Handle
	Entries []Entry
	Verdict Verdict
	// Err is why Settle could not carry the verdict out.
	Err error
	// Members is set for a group. It has those of its snapshots that have a content.
	Members []Standing
	// GroupPolicy is set for a member whose group has a content here. It is Delete if any of those has that in force.
	GroupPolicy snapshotv1.DeletionPolicy
	// byName says that the index chose its contents, so that no step may be taken before confirm.
	byName bool
}

// Entry is a content with the objects that depend on it.
type Entry struct {
	Member
	Content *Content
	// Snapshot is nil unless one exists and is this content's.
	Snapshot *Snapshot
	// claim is the one that a working pair provisions, if it exists.
	claim *corev1.PersistentVolumeClaim
}

// Holds returns the holds on any content of the handle.
func (s Standing) Holds() []Hold {
	var all []Hold
	for _, entry := range s.Entries {
		for _, hold := range On(entry.Content) {
			if !slices.ContainsFunc(all, func(known Hold) bool { return known.ID == hold.ID }) {
				all = append(all, hold)
			}
		}
	}
	return all
}

// Without returns the verdict that the handle would get if some holds were released.
func (s Standing) Without(ids ...string) Verdict {
	contents := make([]Member, len(s.Entries))
	for i, entry := range s.Entries {
		contents[i] = entry.without(ids)
	}
	if s.Handle.IsGroup {
		return DecideGroup(contents, s.dependentsWithout(ids))
	}
	return Decide(contents)
}

func (e Entry) without(ids []string) Member {
	member := e.Member
	member.Held = slices.ContainsFunc(On(e.Content), func(hold Hold) bool { return !slices.Contains(ids, hold.ID) })
	if e.Role == RoleCut && e.Use == Bound && !member.Held {
		member.Use = Spent
	}
	return member
}

// Survey reads every handle that only accepts, or all if it is nil, and judges each. It changes nothing.
// It leaves groups out: SurveyWithGroups has those too.
func (l *Ledger) Survey(ctx context.Context, only func(Handle) bool) ([]Standing, error) {
	standings, err := l.SurveyWithGroups(ctx, only)
	return slices.DeleteFunc(standings, func(s Standing) bool { return s.Handle.IsGroup || only != nil && !only(s.Handle) }), err
}

// surveyOwn reads the kinds of one Ledger, and knows nothing of the other's. find is one of the Ledger's ways to read contents.
func (l *Ledger) surveyOwn(ctx context.Context, only func(Handle) bool, find finder) ([]Standing, error) {
	// Contents are read first. A snapshot that is missing afterwards has gone for good, rather than not come yet.
	read, err := find(ctx, func(content *outline) bool { return content.handle.ID != "" && (only == nil || only(content.handle)) })
	if err != nil || len(read.contents) == 0 {
		return nil, err
	}
	snapshots, err := l.snapshotsOf(ctx, read)
	if err != nil {
		return nil, fmt.Errorf("listing VolumeSnapshots: %w", err)
	}
	groups := groupByHandle(read.contents)
	var standings []Standing
	for handle := range groups {
		standings = append(standings, Standing{Handle: handle, byName: read.byName})
	}
	slices.SortFunc(standings, byHandle)
	errs := kube.Each(l.workers, len(standings), func(i int) error {
		return l.judge(ctx, &standings[i], groups[standings[i].Handle], snapshots)
	})
	return standings, errors.Join(errs...)
}

// byHandle puts groups last.
func byHandle(a, b Standing) int {
	if a.Handle.IsGroup != b.Handle.IsGroup {
		if a.Handle.IsGroup {
			return 1
		}
		return -1
	}
	return cmp.Or(cmp.Compare(a.Handle.Driver, b.Handle.Driver), cmp.Compare(a.Handle.ID, b.Handle.ID))
}

// snapshotsOf reads the VolumeSnapshots that some contents name, in the way in which those were read.
func (l *Ledger) snapshotsOf(ctx context.Context, read found) (map[types.NamespacedName]*Snapshot, error) {
	names := make([]types.NamespacedName, len(read.contents))
	for i, content := range read.contents {
		names[i] = snapshotNamedBy(content)
	}
	if !read.byName {
		return l.store.snapshotsNamed(ctx, names)
	}
	snapshots := make([]*Snapshot, len(names))
	errs := kube.Each(l.workers, len(names), func(i int) (err error) {
		snapshots[i], err = l.store.snapshotNamed(ctx, names[i])
		return err
	})
	byName := make(map[types.NamespacedName]*Snapshot, len(names))
	for i, name := range names {
		// Two contents can name one snapshot, which may have gone between the two reads.
		byName[name] = cmp.Or(snapshots[i], byName[name])
	}
	return byName, errors.Join(errs...)
}

func snapshotNamedBy(content *Content) types.NamespacedName {
	return types.NamespacedName{Namespace: content.Spec.VolumeSnapshotRef.Namespace, Name: content.Spec.VolumeSnapshotRef.Name}
}

func (l *Ledger) judge(ctx context.Context, standing *Standing, group []*Content, snapshots map[types.NamespacedName]*Snapshot) error {
	for _, content := range group {
		entry, err := l.observe(ctx, content, snapshots[snapshotNamedBy(content)])
		if err != nil {
			return err
		}
		standing.Entries = append(standing.Entries, entry)
	}
	standing.Verdict = standing.Without()
	if standing.Verdict.Outcome != Destroyed {
		return nil
	}
	for i := range standing.Entries {
		entry := &standing.Entries[i]
		if secret := deletionSecret(entry.Content); secret != nil {
			missing, err := l.store.secretMissing(ctx, *secret)
			if err != nil {
				return err
			}
			if missing {
				entry.Blocker = fmt.Sprintf("the driver needs Secret %s/%s to delete it, which does not exist", secret.Namespace, secret.Name)
			}
		}
	}
	standing.Verdict = standing.Without()
	return nil
}

func (l *Ledger) observe(ctx context.Context, content *Content, namesake *Snapshot) (Entry, error) {
	entry := Entry{Content: content, Member: Member{
		Name: content.Name, Role: RoleOf(content), Policy: content.Spec.DeletionPolicy, Noted: NotedPolicy(content),
		Tracked: Tracked(content), Unreadable: Tracked(content) && !marksAreReadable(content),
		Held: len(On(content)) > 0, Terminating: content.DeletionTimestamp != nil, Group: GroupOf(content),
	}}
	if marksWereErased(content) {
		entry.Role = RoleCut
	}
	if !statusHasHandle(content) {
		// Without a handle in its status, the sidecar lets a content go and calls no driver.
		entry.Blocker = "driver " + content.Spec.Driver + " has not confirmed the handle"
		if complaint := Complaint(content); complaint != "" {
			entry.Blocker, entry.Lost = entry.Blocker+": "+complaint, MeansSnapshotIsGone(complaint)
		}
	}
	if namesake != nil && BelongTogether(content, namesake) {
		entry.Snapshot = namesake
	}
	overdue := isOverdue(content)
	entry.Use = useOf(entry, overdue)
	if entry.Group != "" && entry.Role == RoleRestored && entry.Use == Bound && entry.Noted == Delete {
		known, err := l.store.driverKnowsGroup(ctx, content.Name)
		entry.Severable = !known
		return entry, err
	}
	if entry.Role != RoleWorking || entry.Snapshot == nil || entry.Use == Leaving {
		return entry, nil
	}
	claim, err := l.store.claim(ctx, entry.Snapshot.Namespace, content.Annotations[keys.Claim])
	if err != nil {
		return entry, fmt.Errorf("reading the claim of VolumeSnapshotContent %s: %w", content.Name, err)
	}
	spent := overdue || content.Annotations[keys.ClaimSeen] != ""
	if claim != nil && SourceSnapshot(claim) == entry.Snapshot.Name {
		entry.claim = claim
		spent, err = l.gotItsVolume(ctx, claim)
	}
	if spent {
		entry.Use = Spent
	}
	return entry, err
}

// gotItsVolume reports whether a restored claim has no more use for its snapshot. If Kubernetes bound it to
// some free volume instead, the snapshot may be all that is left of its data. Without the right to look, it may be too.
func (l *Ledger) gotItsVolume(ctx context.Context, claim *corev1.PersistentVolumeClaim) (bool, error) {
	if claim.Status.Phase != corev1.ClaimBound {
		return claim.Status.Phase == corev1.ClaimLost, nil
	}
	volume, err := kube.Find[corev1.PersistentVolume](ctx, l.store, "", claim.Spec.VolumeName)
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("reading the volume of claim %s: %w", kube.Name(claim), err)
	}
	return volume == nil || ProvisionedFor(volume, claim), nil
}

func isOverdue(content *Content) bool {
	return time.Since(content.CreationTimestamp.Time) > arrivalGrace
}

func useOf(entry Entry, overdue bool) Use {
	everBound := entry.Content.Spec.VolumeSnapshotRef.UID != ""
	switch {
	case entry.Role == RoleCut && isStranded(entry.Snapshot):
		return Spent
	case entry.Snapshot != nil && entry.Snapshot.DeletionTimestamp != nil:
		return Leaving
	case entry.Snapshot != nil && everBound:
		return Bound
	case entry.Snapshot != nil:
		return Coming
	case everBound || entry.Terminating:
		return Dangling
	case entry.Role != RoleUser && (overdue || entry.Content.Annotations[keys.Withdrawn] != ""):
		return Dangling
	}
	return Coming
}

// BelongTogether reports whether a snapshot is bound to a content, or will be. It goes by the content, which tenants cannot write.
func BelongTogether(content *Content, snapshot *Snapshot) bool {
	ref := content.Spec.VolumeSnapshotRef
	if ref.Namespace != snapshot.Namespace || ref.Name != snapshot.Name {
		return false
	}
	if ref.UID != "" {
		return ref.UID == snapshot.UID
	}
	return ptr.Deref(snapshot.Spec.Source.VolumeSnapshotContentName, "") == content.Name
}
