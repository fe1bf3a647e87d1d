package csidriver

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"
)

func (d *driver) CreateSnapshot(ctx context.Context, request *csi.CreateSnapshotRequest) (*csi.CreateSnapshotResponse, error) {
	handle, source := "snap-"+strings.TrimPrefix(request.GetName(), "snapshot-"), request.GetSourceVolumeId()
	if request.GetName() == "" || source == "" {
		return nil, lacks("a name or a volume")
	}
	volume, faults, err := d.lookUp(source)
	if err != nil {
		return nil, err
	}
	if err := faults.admit(ctx, faults.Cut, request.GetSecrets()); err != nil {
		return nil, err
	}
	if !exists(d.Snapshot(handle)) {
		if faults, err = d.awaitUnpaused(ctx, volume.Namespace); err != nil {
			return nil, err
		}
		if err := d.betweenWrites(volume.Namespace, faults, func() error { return d.cut(handle, source, volume) }); err != nil {
			return nil, err
		}
	}
	snapshot, err := d.entry(handle)
	switch {
	case err != nil:
	case snapshot.Source != source:
		err = status.Errorf(codes.AlreadyExists, "snapshot %s exists, of another volume", handle)
	case time.Since(snapshot.Created) > takenAfter:
		err = d.takeLate(handle, &snapshot)
	}
	return &csi.CreateSnapshotResponse{Snapshot: describe(handle, snapshot, faults)}, err
}

func (d *driver) cut(handle, source string, volume entry) error {
	snapshot, err := d.newSnapshot(source, volume)
	if err != nil {
		return err
	}
	return d.create(d.Snapshot(handle), d.Volume(source), snapshot)
}

// newSnapshot returns the entry of a snapshot that is cut now, or why the volume can have none.
func (d *driver) newSnapshot(source string, volume entry) (snapshot entry, err error) {
	if !exists(d.Volume(source)) {
		return entry{}, noVolume(source)
	}
	if err := d.admitSnapshot(source, volume); err != nil {
		return entry{}, err
	}
	snapshot = volume
	snapshot.Source, snapshot.Created, snapshot.Promised = source, time.Now(), volume.has(EarlyTime)
	if volume.has(LiveCopy) {
		snapshot.Bytes, err = sizeOfFiles(d.Volume(source))
	}
	return snapshot, err
}

func (d *driver) ListSnapshots(ctx context.Context, request *csi.ListSnapshotsRequest) (*csi.ListSnapshotsResponse, error) {
	if d.local {
		return d.UnimplementedControllerServer.ListSnapshots(ctx, request)
	}
	handles, next, err := d.page(request)
	if err != nil {
		return nil, err
	}
	response := &csi.ListSnapshotsResponse{NextToken: next}
	for _, handle := range handles {
		snapshot, faults, err := d.lookUp(handle)
		if err != nil {
			return nil, err
		}
		if err := faults.admit(ctx, faults.List, request.GetSecrets()); err != nil {
			return nil, err
		}
		if exists(d.Snapshot(handle)) {
			response.Entries = append(response.Entries, &csi.ListSnapshotsResponse_Entry{Snapshot: describe(handle, snapshot, faults)})
		}
	}
	return response, nil
}

// page returns the handles that a request asks for, which need not exist, and the first one of the next page.
func (d *driver) page(request *csi.ListSnapshotsRequest) (handles []string, next string, err error) {
	if handle := request.GetSnapshotId(); handle != "" {
		return []string{handle}, "", nil
	}
	source := request.GetSourceVolumeId()
	handles, err = d.handles("snapshots", func(snapshot entry) bool { return source == "" || snapshot.Source == source })
	handles = slices.DeleteFunc(handles, func(handle string) bool { return handle < request.GetStartingToken() })
	if most := int(request.GetMaxEntries()); most > 0 && len(handles) > most {
		return handles[:most], handles[most], err
	}
	return handles, "", err
}

func (d *driver) DeleteSnapshot(ctx context.Context, request *csi.DeleteSnapshotRequest) (*csi.DeleteSnapshotResponse, error) {
	if request.GetSnapshotId() == "" {
		return nil, lacks("a snapshot")
	}
	snapshot, faults, err := d.lookUp(request.GetSnapshotId())
	if err != nil {
		return nil, err
	}
	if err := faults.admit(ctx, faults.Delete, request.GetSecrets()); err != nil {
		return nil, err
	}
	if snapshot.Group != "" && exists(d.Snapshot(request.GetSnapshotId())) {
		return nil, status.Errorf(codes.InvalidArgument, "snapshot %s goes only with its group snapshot %s", request.GetSnapshotId(), snapshot.Group)
	}
	return &csi.DeleteSnapshotResponse{}, d.remove(d.Snapshot(request.GetSnapshotId()))
}

func (d *driver) lookUp(handle string) (entry, Faults, error) {
	known, err := d.entry(handle)
	if err != nil {
		return known, Faults{}, err
	}
	faults, err := d.faults(known.Namespace)
	return known, faults, err
}

func describe(handle string, snapshot entry, faults Faults) *csi.Snapshot {
	return &csi.Snapshot{
		SnapshotId: handle, SourceVolumeId: snapshot.Source, SizeBytes: snapshot.Bytes, GroupSnapshotId: snapshot.Group,
		CreationTime: timestamppb.New(snapshot.Created), ReadyToUse: !faults.NotReady && !snapshot.Promised,
	}
}
