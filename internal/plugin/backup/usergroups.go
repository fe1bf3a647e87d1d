package backup

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// wantsSnapshot applies the filters and the overrides to a user's snapshot. The snapshot
// controller gives a member no labels, so those of its VolumeGroupSnapshot count for it.
func (s *Session) wantsSnapshot(ctx context.Context, filter *filters.Filter, snapshot, group *holds.Snapshot) bool {
	chosen := filter.IncludesSnapshot(snapshot.Namespace, snapshot.Name, snapshot.Labels)
	if group != nil {
		if filters.LabelledOut(group) || s.handsOff(ctx, groups.SnapshotKind, group) != "" {
			return false
		}
		chosen = chosen || filter.IncludesSnapshot(group.Namespace, group.Name, group.Labels)
	}
	return chosen && !filters.LabelledOut(snapshot) && s.handsOff(ctx, kube.SnapshotKind, snapshot) == ""
}

// noteUserGroups gives each namespace its VolumeGroupSnapshots. One that storage has not taken yet has
// no members to wait for, so it is reported as missing.
func (s *Session) noteUserGroups(ctx context.Context, filter *filters.Filter, taken survey, listed listedContents) {
	hasMembers := map[types.UID]bool{}
	for _, snapshot := range listed.snapshots {
		if owner := groups.OwnerOf(snapshot); owner != nil {
			hasMembers[owner.UID] = true
		}
	}
	for _, group := range listed.groups {
		found := taken[group.Namespace]
		if found == nil {
			continue
		}
		found.groups = append(found.groups, group)
		if !hasMembers[group.UID] && group.DeletionTimestamp == nil && s.wantsSnapshot(ctx, filter, group, group) {
			s.logGap(records.GapSnapshot, group.Namespace, group.Name).Warnf(
				"VolumeGroupSnapshot %s is not in this backup: it has no VolumeSnapshots yet%s. Back up again when it is ready, or delete it", kube.Name(group), snapshots.ErrorSuffix(group))
		}
	}
}

// groupRecord returns the VolumeGroupSnapshot that comes back with a member, or nil.
func groupRecord(group *holds.Snapshot, member records.Storage) *records.GroupSnapshot {
	if group == nil || group.DeletionTimestamp != nil || member.Group == nil {
		return nil
	}
	return &records.GroupSnapshot{Name: group.Name, Labels: group.Labels, Annotations: groups.OwnAnnotations(group), Source: groups.Source(group)}
}
