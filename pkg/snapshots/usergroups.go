package snapshots

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// UserGroups are users' VolumeGroupSnapshots, each in the shape of a VolumeSnapshot.
type UserGroups []*holds.Snapshot

// ListUserGroups lists those of one namespace, or with "" of all. A cluster without the CRD has none.
func ListUserGroups(ctx context.Context, c client.Client, namespace string) (UserGroups, error) {
	listed, err := holds.ListSnapshots(ctx, groups.NewView(c), namespace)
	if err != nil && !kube.NotServed(err) {
		return nil, fmt.Errorf("listing VolumeGroupSnapshots: %w", err)
	}
	var users UserGroups
	for i := range listed {
		if !MadeForBackup(&listed[i]) {
			users = append(users, &listed[i])
		}
	}
	return users, nil
}

// ListGroupsOf is ListUserGroups for a caller that only wants the groups of some snapshots. It makes no
// call if none is a member, and does without the groups if it may not read them.
func ListGroupsOf(ctx context.Context, c client.Client, namespace string, members []*holds.Snapshot) (UserGroups, error) {
	if !slices.ContainsFunc(members, func(snapshot *holds.Snapshot) bool { return groups.OwnerOf(snapshot) != nil }) {
		return nil, nil
	}
	listed, err := ListUserGroups(ctx, c, namespace)
	if apierrors.IsForbidden(err) {
		return nil, nil
	}
	return listed, err
}

// MembersOf returns those of some VolumeSnapshots that a VolumeGroupSnapshot of a name owns.
func MembersOf(group string, among []*holds.Snapshot) []*holds.Snapshot {
	return slices.DeleteFunc(slices.Clone(among), func(snapshot *holds.Snapshot) bool {
		owner := groups.OwnerOf(snapshot)
		return owner == nil || owner.Name != group
	})
}

// OwnerOf returns the group that a VolumeSnapshot is a member of, or nil.
func (all UserGroups) OwnerOf(snapshot *holds.Snapshot) *holds.Snapshot {
	owner := groups.OwnerOf(snapshot)
	at := slices.IndexFunc(all, func(group *holds.Snapshot) bool {
		return owner != nil && group.UID == owner.UID && group.Namespace == snapshot.Namespace
	})
	if at < 0 {
		return nil
	}
	return all[at]
}
