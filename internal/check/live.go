package check

import (
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/drill"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// liveData is the claims and the users' snapshots of one namespace.
type liveData struct {
	claims    []*corev1.PersistentVolumeClaim
	snapshots []liveSnapshot
}

type liveSnapshot struct {
	*holds.Snapshot
	// content is nil until the snapshot is cut.
	content *holds.Content
	// group is its VolumeGroupSnapshot, if it is a member of one.
	group *holds.Snapshot
}

func (c *Checker) readLive(ctx context.Context, namespace string) (map[string]liveData, error) {
	var claims corev1.PersistentVolumeClaimList
	if err := c.library.Client.List(ctx, &claims, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing claims: %w", err)
	}
	listed, err := snapshots.ListUserSnapshots(ctx, c.Client, namespace)
	if err != nil {
		return nil, err
	}
	groups, err := snapshots.ListGroupsOf(ctx, c.Client, namespace, listed)
	if err != nil {
		return nil, err
	}
	contents := map[types.UID]*holds.Content{}
	for _, standing := range c.library.Standings {
		for _, entry := range standing.Entries {
			contents[entry.Content.Spec.VolumeSnapshotRef.UID] = entry.Content
		}
	}
	live := map[string]liveData{}
	for _, claim := range claims.Items {
		if data := live[claim.Namespace]; !datavolumes.Working(archive.KindClaim, &claim) && !swap.IsCopy(&claim) {
			data.claims = append(data.claims, &claim)
			live[claim.Namespace] = data
		}
	}
	for _, snapshot := range listed {
		data := live[snapshot.Namespace]
		data.snapshots = append(data.snapshots, liveSnapshot{snapshot, contents[snapshot.UID], groups.OwnerOf(snapshot)})
		live[snapshot.Namespace] = data
	}
	if namespace == "" {
		maps.DeleteFunc(live, func(name string, _ liveData) bool { return strings.HasPrefix(name, drill.NamePrefix) })
	}
	return live, nil
}
