package csidriver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Group returns the folder that exists exactly as long as the group snapshot does. The bytes are in its members' folders.
func (s *Storage) Group(handle string) string {
	return filepath.Join(s.Root, "groups", fileName(handle))
}

// Groups lists the group handles in storage that were cut in a namespace.
func (s *Storage) Groups(namespace string) ([]string, error) {
	return s.handles("groups", func(group entry) bool { return group.Namespace == namespace })
}

// LoseGroup removes a group snapshot and its members behind Kubernetes' back.
func (s *Storage) LoseGroup(handle string) error {
	group, err := s.entry(handle)
	if err != nil {
		return err
	}
	return s.removeGroup(handle, group)
}

func (s *Storage) removeGroup(handle string, group entry) error {
	for _, member := range group.Members {
		if err := s.Lose(member); err != nil {
			return err
		}
	}
	return s.remove(s.Group(handle))
}

func (*driver) GroupControllerGetCapabilities(context.Context, *csi.GroupControllerGetCapabilitiesRequest) (*csi.GroupControllerGetCapabilitiesResponse, error) {
	calls := &csi.GroupControllerServiceCapability_RPC{Type: csi.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT}
	return &csi.GroupControllerGetCapabilitiesResponse{
		Capabilities: []*csi.GroupControllerServiceCapability{{Type: &csi.GroupControllerServiceCapability_Rpc{Rpc: calls}}},
	}, nil
}

func (d *driver) CreateVolumeGroupSnapshot(ctx context.Context, request *csi.CreateVolumeGroupSnapshotRequest) (*csi.CreateVolumeGroupSnapshotResponse, error) {
	handle, sources := "group-"+strings.TrimPrefix(request.GetName(), "groupsnapshot-"), slices.Sorted(slices.Values(request.GetSourceVolumeIds()))
	if request.GetName() == "" || len(sources) == 0 {
		return nil, lacks("a name or volumes")
	}
	// Kubernetes takes all of a group's volumes from one namespace.
	first, faults, err := d.lookUp(sources[0])
	if err != nil {
		return nil, err
	}
	if err := faults.admit(ctx, cmp.Or(faults.CutGroup, faults.Cut), request.GetSecrets()); err != nil {
		return nil, err
	}
	if !exists(d.Group(handle)) {
		if faults, err = d.awaitUnpaused(ctx, first.Namespace); err != nil {
			return nil, err
		}
		if err := d.betweenWrites(first.Namespace, faults, func() error { return d.cutGroup(handle, first.Namespace, sources) }); err != nil {
			return nil, err
		}
	}
	group, err := d.describeGroup(handle, faults)
	if err != nil {
		return nil, err
	}
	isOf := func(member *csi.Snapshot, source string) bool { return member.GetSourceVolumeId() == source }
	if !slices.EqualFunc(group.GetSnapshots(), sources, isOf) {
		return nil, status.Errorf(codes.AlreadyExists, "group snapshot %s exists, of other volumes", handle)
	}
	return &csi.CreateVolumeGroupSnapshotResponse{GroupSnapshot: group}, nil
}

// cutGroup leaves no member behind if one of them fails.
func (d *driver) cutGroup(handle, namespace string, sources []string) error {
	group := entry{Namespace: namespace, Created: time.Now()}
	for index, source := range sources {
		member := fmt.Sprintf("snap-%s-%d", strings.TrimPrefix(handle, "group-"), index)
		group.Members = append(group.Members, member)
		if err := d.cutMember(member, source, handle, group.Created); err != nil {
			return errors.Join(err, d.removeGroup(handle, group))
		}
	}
	return d.create(d.Group(handle), "", group)
}

func (d *driver) cutMember(handle, source, group string, created time.Time) error {
	volume, err := d.entry(source)
	if err != nil {
		return err
	}
	member, err := d.newSnapshot(source, volume)
	if err != nil {
		return err
	}
	// No member is taken late, as it would then be of another instant than the rest.
	member.Group, member.Created, member.Promised = group, created, false
	return d.create(d.Snapshot(handle), d.Volume(source), member)
}

func (d *driver) GetVolumeGroupSnapshot(ctx context.Context, request *csi.GetVolumeGroupSnapshotRequest) (*csi.GetVolumeGroupSnapshotResponse, error) {
	handle := request.GetGroupSnapshotId()
	if handle == "" {
		return nil, lacks("a group snapshot")
	}
	known, faults, err := d.lookUp(handle)
	if err != nil {
		return nil, err
	}
	if err := faults.admit(ctx, faults.List, request.GetSecrets()); err != nil {
		return nil, err
	}
	if !exists(d.Group(handle)) {
		return nil, status.Errorf(codes.NotFound, "group snapshot %s does not exist", handle)
	}
	if err := admitMembers(handle, known, request.GetSnapshotIds()); err != nil {
		return nil, err
	}
	group, err := d.describeGroup(handle, faults)
	return &csi.GetVolumeGroupSnapshotResponse{GroupSnapshot: group}, err
}

func (d *driver) DeleteVolumeGroupSnapshot(ctx context.Context, request *csi.DeleteVolumeGroupSnapshotRequest) (*csi.DeleteVolumeGroupSnapshotResponse, error) {
	handle := request.GetGroupSnapshotId()
	if handle == "" {
		return nil, lacks("a group snapshot")
	}
	group, faults, err := d.lookUp(handle)
	if err != nil {
		return nil, err
	}
	if err := faults.admit(ctx, faults.Delete, request.GetSecrets()); err != nil {
		return nil, err
	}
	if !exists(d.Group(handle)) {
		return &csi.DeleteVolumeGroupSnapshotResponse{}, nil
	}
	if err := admitMembers(handle, group, request.GetSnapshotIds()); err != nil {
		return nil, err
	}
	return &csi.DeleteVolumeGroupSnapshotResponse{}, d.removeGroup(handle, group)
}

// admitMembers refuses a call that does not name exactly the group's members, in any order.
func admitMembers(handle string, group entry, named []string) error {
	if !slices.Equal(slices.Sorted(slices.Values(named)), slices.Sorted(slices.Values(group.Members))) {
		return status.Errorf(codes.InvalidArgument, "group snapshot %s has the snapshots %v, and not %v", handle, group.Members, named)
	}
	return nil
}

// describeGroup lists the members in the order of their volumes' handles.
func (d *driver) describeGroup(handle string, faults Faults) (*csi.VolumeGroupSnapshot, error) {
	known, err := d.entry(handle)
	if err != nil {
		return nil, err
	}
	group := &csi.VolumeGroupSnapshot{GroupSnapshotId: handle, CreationTime: timestamppb.New(known.Created), ReadyToUse: !faults.NotReady}
	for _, member := range known.Members {
		if !exists(d.Snapshot(member)) {
			return nil, status.Errorf(codes.NotFound, "snapshot %s of group snapshot %s does not exist", member, handle)
		}
		snapshot, err := d.entry(member)
		if err != nil {
			return nil, err
		}
		group.Snapshots = append(group.Snapshots, describe(member, snapshot, faults))
	}
	return group, nil
}
