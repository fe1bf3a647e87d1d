package csidriver

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const shop = "shop"

// driverWith has empty volumes of those handles in the namespace shop.
func driverWith(t *testing.T, faults Faults, volumes ...string) *driver {
	storage, err := NewStorage(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, storage.SetFaults(shop, faults))
	d := &driver{Storage: storage}
	for _, volume := range volumes {
		require.NoError(t, d.provision(volume, entry{Namespace: shop}))
	}
	return d
}

func createGroup(t *testing.T, d *driver, volumes ...string) (handle string, members []string, err error) {
	response, err := d.CreateVolumeGroupSnapshot(t.Context(), &csi.CreateVolumeGroupSnapshotRequest{Name: "monday", SourceVolumeIds: volumes})
	for _, member := range response.GetGroupSnapshot().GetSnapshots() {
		members = append(members, member.GetSnapshotId())
	}
	return response.GetGroupSnapshot().GetGroupSnapshotId(), members, err
}

func getGroup(t *testing.T, d *driver, handle string, members []string) (*csi.VolumeGroupSnapshot, error) {
	response, err := d.GetVolumeGroupSnapshot(t.Context(), &csi.GetVolumeGroupSnapshotRequest{GroupSnapshotId: handle, SnapshotIds: members})
	return response.GetGroupSnapshot(), err
}

func deleteGroup(t *testing.T, d *driver, handle string, members []string) error {
	_, err := d.DeleteVolumeGroupSnapshot(t.Context(), &csi.DeleteVolumeGroupSnapshotRequest{GroupSnapshotId: handle, SnapshotIds: members})
	return err
}

func requireStored(t *testing.T, d *driver, groups, snapshots []string) {
	t.Helper()
	stored, err := d.Groups(shop)
	require.NoError(t, err)
	require.ElementsMatch(t, groups, stored)
	stored, err = d.Snapshots(shop)
	require.NoError(t, err)
	require.ElementsMatch(t, snapshots, stored)
}

func TestAGroupIsMadeAndDeletedOnlyAsAWhole(t *testing.T) {
	d := driverWith(t, Faults{}, "data", "wal", "other")
	_, _, err := createGroup(t, d, "data", "missing")
	require.Equal(t, codes.NotFound, status.Code(err))
	requireStored(t, d, nil, nil)

	handle, members, err := createGroup(t, d, "data", "wal")
	require.NoError(t, err)
	require.Len(t, members, 2)
	_, again, err := createGroup(t, d, "wal", "data")
	require.NoError(t, err)
	require.Equal(t, members, again)
	_, _, err = createGroup(t, d, "data", "other")
	require.Equal(t, codes.AlreadyExists, status.Code(err))

	listed, err := d.ListSnapshots(t.Context(), &csi.ListSnapshotsRequest{SnapshotId: members[0]})
	require.NoError(t, err)
	require.Equal(t, handle, listed.GetEntries()[0].GetSnapshot().GetGroupSnapshotId())
	_, err = d.DeleteSnapshot(t.Context(), &csi.DeleteSnapshotRequest{SnapshotId: members[0]})
	require.Equal(t, codes.InvalidArgument, status.Code(err))
	for _, wrong := range [][]string{nil, members[:1], {members[0], "other"}} {
		_, err = getGroup(t, d, handle, wrong)
		require.Equal(t, codes.InvalidArgument, status.Code(err))
		require.Equal(t, codes.InvalidArgument, status.Code(deleteGroup(t, d, handle, wrong)))
	}
	requireStored(t, d, []string{handle}, members)

	slices.Reverse(members)
	group, err := getGroup(t, d, handle, members)
	require.NoError(t, err)
	require.True(t, group.GetReadyToUse())
	require.NoError(t, d.Lose(members[0]))
	_, err = getGroup(t, d, handle, members)
	require.Equal(t, codes.NotFound, status.Code(err))

	require.NoError(t, deleteGroup(t, d, handle, members))
	requireStored(t, d, nil, nil)
	require.NoError(t, deleteGroup(t, d, handle, members))
	_, err = d.DeleteSnapshot(t.Context(), &csi.DeleteSnapshotRequest{SnapshotId: members[1]})
	require.NoError(t, err, "a member that has gone is deleted like any snapshot that has")
}

func TestFaultsApplyToGroups(t *testing.T) {
	refused := Fault{Error: "refused"}
	for name, test := range map[string]struct {
		faults            Faults
		cut, get, destroy codes.Code
	}{
		"cut":       {faults: Faults{Cut: refused}, cut: codes.Internal},
		"list":      {faults: Faults{List: refused}, get: codes.Internal},
		"delete":    {faults: Faults{Delete: refused}, destroy: codes.Internal},
		"secret":    {faults: Faults{Secret: "sesame"}, cut: codes.Unauthenticated, get: codes.Unauthenticated, destroy: codes.Unauthenticated},
		"not ready": {faults: Faults{NotReady: true}},
	} {
		t.Run(name, func(t *testing.T) {
			d := driverWith(t, Faults{}, "data", "wal")
			handle, members, err := createGroup(t, d, "data", "wal")
			require.NoError(t, err)
			require.NoError(t, d.SetFaults(shop, test.faults))

			_, _, err = createGroup(t, d, "data", "wal")
			require.Equal(t, test.cut, status.Code(err))
			group, err := getGroup(t, d, handle, members)
			require.Equal(t, test.get, status.Code(err))
			for _, member := range group.GetSnapshots() {
				require.Equal(t, !test.faults.NotReady, member.GetReadyToUse())
				require.Equal(t, !test.faults.NotReady, group.GetReadyToUse())
			}
			require.Equal(t, test.destroy, status.Code(deleteGroup(t, d, handle, members)))
			require.Equal(t, test.destroy != codes.OK, exists(d.Group(handle)))
		})
	}
}

func TestUnderAWriterOnlyAGroupsMembersShareACounter(t *testing.T) {
	d := driverWith(t, Faults{Writer: true}, "data", "wal")
	const singles = 20
	var cuts sync.WaitGroup
	for index := range singles {
		cuts.Go(func() {
			_, err := d.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: fmt.Sprint(index), SourceVolumeId: []string{"data", "wal"}[index%2]})
			assert.NoError(t, err)
		})
	}
	_, members, err := createGroup(t, d, "data", "wal")
	cuts.Wait()
	require.NoError(t, err)

	counter := func(folder string) int {
		number, err := Counter(folder)
		require.NoError(t, err)
		return number
	}
	stored, err := d.Snapshots(shop)
	require.NoError(t, err)
	holders := map[int][]string{}
	for _, handle := range stored {
		number := counter(d.Snapshot(handle))
		holders[number] = append(holders[number], handle)
	}
	require.Len(t, holders, singles+1)
	require.Equal(t, members, holders[counter(d.Snapshot(members[0]))])
	require.NotContains(t, holders, 0, "no cut looks like a blank volume")
	require.NotContains(t, holders, counter(d.Volume("data")), "no cut looks like the live volume")
}
