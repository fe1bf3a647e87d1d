// Package csidriver is the lab's CSI driver. It keeps volumes and snapshots as
// folders, so that a test can compare bytes and look at storage.
package csidriver

import (
	"context"
	"fmt"
	"net"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
)

// Name is the driver's name in classes, volumes and contents.
const Name = "lab.csi.holdfast.dev"

// LocalName is a second driver on the same storage. Like most drivers of local disks, it ties volumes and snapshots to
// a node, cannot list snapshots, and has no groups. Those are capabilities of a whole driver, so no profile can give them.
const LocalName = "local." + Name

// NodeKey is the topology key of the driver LocalName. Its value is a node's name.
const NodeKey = Name + "/node"

type driver struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedControllerServer
	csi.UnimplementedGroupControllerServer
	*Storage
	local bool
}

// Serve answers CSI calls on a Unix socket until stop is called.
func Serve(storage *Storage, socket string) (stop func(), err error) {
	return serve(&driver{Storage: storage}, socket)
}

// ServeLocal is Serve for the driver LocalName.
func ServeLocal(storage *Storage, socket string) (stop func(), err error) {
	return serve(&driver{Storage: storage, local: true}, socket)
}

func serve(service *driver, socket string) (stop func(), err error) {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return nil, fmt.Errorf("starting the CSI driver: %w", err)
	}
	server := grpc.NewServer()
	service.register(server)
	go func() { _ = server.Serve(listener) }()
	return server.Stop, nil
}

func (d *driver) register(server *grpc.Server) {
	csi.RegisterIdentityServer(server, d)
	csi.RegisterControllerServer(server, d)
	if !d.local {
		csi.RegisterGroupControllerServer(server, d)
	}
}

func (d *driver) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	name := Name
	if d.local {
		name = LocalName
	}
	// The sidecars refuse a driver that reports no version.
	return &csi.GetPluginInfoResponse{Name: name, VendorVersion: "1"}, nil
}

func (*driver) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	return &csi.ProbeResponse{}, nil
}

func (d *driver) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	service := func(kind csi.PluginCapability_Service_Type) *csi.PluginCapability {
		return &csi.PluginCapability{Type: &csi.PluginCapability_Service_{Service: &csi.PluginCapability_Service{Type: kind}}}
	}
	online := &csi.PluginCapability_VolumeExpansion{Type: csi.PluginCapability_VolumeExpansion_ONLINE}
	capabilities := []*csi.PluginCapability{
		service(csi.PluginCapability_Service_CONTROLLER_SERVICE), {Type: &csi.PluginCapability_VolumeExpansion_{VolumeExpansion: online}},
	}
	if d.local {
		capabilities = append(capabilities, service(csi.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS))
	} else {
		capabilities = append(capabilities, service(csi.PluginCapability_Service_GROUP_CONTROLLER_SERVICE))
	}
	return &csi.GetPluginCapabilitiesResponse{Capabilities: capabilities}, nil
}

func (d *driver) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	calls := []csi.ControllerServiceCapability_RPC_Type{
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME,
		csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT,
		csi.ControllerServiceCapability_RPC_EXPAND_VOLUME,
	}
	faults, err := d.faults(Everywhere)
	if err != nil {
		return nil, err
	}
	if !faults.NoListSnapshots && !d.local {
		calls = append(calls, csi.ControllerServiceCapability_RPC_LIST_SNAPSHOTS)
	}
	response := &csi.ControllerGetCapabilitiesResponse{}
	for _, call := range calls {
		response.Capabilities = append(response.Capabilities, &csi.ControllerServiceCapability{
			Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{Type: call}},
		})
	}
	return response, nil
}
