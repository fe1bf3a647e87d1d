package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

var errNoGroupAPI = errors.New("this cluster has no VolumeGroupSnapshot CRDs, so its members came back by themselves. Install the CRDs, and restore again")

// restoredGroups are the VolumeGroupSnapshots of one carrier, by name.
type restoredGroups map[string]restoredGroup

// restoredGroup has the reference for a group's members, or why they are not restored. With neither, they come back without it.
type restoredGroup struct {
	owner []metav1.OwnerReference
	err   error
}

// wantsRecord applies the filters. A member is also chosen by its group's labels, as it has none of its own.
func (s *Session) wantsRecord(ctx context.Context, r *restoring, settings *settings, record records.Snapshot) bool {
	origin := r.archived.GetNamespace()
	chosen := settings.filter.IncludesSnapshot(origin, record.Name, record.Labels)
	group := record.MemberOf
	if group == nil {
		return chosen
	}
	if settings.scope.Exempts(ctx, groups.SnapshotKind, &metav1.ObjectMeta{Namespace: origin, Name: group.Name, Labels: group.Labels, Annotations: group.Annotations}, r.op.Namespace) {
		s.Log.Warnf("VolumeSnapshot %s/%s is not restored: Holdfast was told to leave its VolumeGroupSnapshot %s alone", r.op.Namespace, record.Name, group.Name)
		return false
	}
	return chosen || settings.filter.IncludesSnapshot(origin, group.Name, group.Labels)
}

// joinGroup restores a member's VolumeGroupSnapshot, unless another member did, and makes it the pair's owner.
// The snapshot controller deletes with a group the VolumeSnapshots that it owns, and no others.
func (s *Session) joinGroup(ctx context.Context, r *restoring, backup records.Identity, restored restoredGroups, record records.Snapshot, pair *holds.Pair) (restoreMember bool) {
	if record.MemberOf == nil || record.Storage.Group == nil {
		return true
	}
	name := record.MemberOf.Name
	group, done := restored[name]
	if !done {
		group.owner, group.err = s.restoreGroup(ctx, r, backup, record)
		if group.err == nil {
			r.op.Groups = append(r.op.Groups, name)
		} else {
			s.addFailure(r, groupFailure(r.op.Namespace, name, group.err.Error()))
		}
		restored[name] = group
	}
	if group.err != nil && !errors.Is(group.err, errNoGroupAPI) {
		// The snapshot controller would give the member to whichever group has that name.
		return false
	}
	pair.Snapshot.OwnerReferences = append(pair.Snapshot.OwnerReferences, group.owner...)
	return true
}

func groupFailure(namespace, name, cause string) string {
	return fmt.Sprintf("VolumeGroupSnapshot %s/%s was not restored: %s", namespace, name, cause)
}

func (s *Session) restoreGroup(ctx context.Context, r *restoring, backup records.Identity, member records.Snapshot) ([]metav1.OwnerReference, error) {
	view, group := groups.NewView(s.Client), member.MemberOf
	pair := holds.Pair{
		Snapshot: metav1.ObjectMeta{Namespace: r.op.Namespace, Name: group.Name, Labels: maps.Clone(group.Labels), Annotations: maps.Clone(group.Annotations)},
		Storage:  member.Storage.OfGroup(),
	}
	delete(pair.Snapshot.Labels, velerov1.BackupNameLabel)
	if err := noteOriginal(&pair.Snapshot, keys.OriginalSource, group.Source); err != nil {
		return nil, err
	}
	handle := holds.Handle{Driver: pair.Storage.Driver, ID: pair.Storage.Handle, IsGroup: true}
	exists, err := snapshots.AlreadyPaired(ctx, view, r.op.Namespace, group.Name, handle)
	if err == nil && !exists {
		err = s.bindPair(ctx, s.Ledger.Groups(), backup, r.archived.GetNamespace(), pair)
	}
	if kube.NotServed(err) {
		return nil, errNoGroupAPI
	}
	if err != nil {
		s.tidy(ctx, func(other holds.Handle) bool { return other == handle })
		return nil, err
	}
	live, err := kube.Find[holds.Snapshot](ctx, view, r.op.Namespace, group.Name)
	if live == nil {
		return nil, cmp.Or(err, errors.New("it was deleted at once. Restore again"))
	}
	return []metav1.OwnerReference{{APIVersion: live.APIVersion, Kind: live.Kind, Name: live.Name, UID: live.UID}}, nil
}

// isGroupKind reports whether an item is a VolumeGroupSnapshot or its content, which go the way of the single kinds.
func isGroupKind(kind schema.GroupKind) bool {
	return kind == groups.SnapshotKind || kind == groups.ContentKind
}

// asSingle reads a snapshot or a content, of a single kind or of a group kind.
func asSingle[T any, P kube.Object[T]](item *unstructured.Unstructured) (P, error) {
	if !isGroupKind(item.GroupVersionKind().GroupKind()) {
		return kube.Typed[T](item)
	}
	object := P(new(T))
	return object, groups.Show(item, object)
}

func (s *Session) checkGroups(ctx context.Context, op operation) ([]finding, error) {
	inspector := snapshots.Inspector{Client: groups.NewView(s.Client), Since: op.Started}
	var found []finding
	for _, name := range op.Groups {
		group, err := kube.Find[holds.Snapshot](ctx, inspector.Client, op.Namespace, name)
		if err != nil {
			return nil, err
		}
		facts, err := inspector.Snapshot(ctx, group)
		if err != nil {
			return nil, err
		}
		verdict := snapshots.JudgeSnapshot(facts, time.Now())
		found = append(found, finding{verdict, "VolumeGroupSnapshot " + op.Namespace + "/" + name, groupFailure(op.Namespace, name, verdict.Cause)})
	}
	return found, nil
}
