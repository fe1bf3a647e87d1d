// Package installed says which Velero a cluster has, and what that one cannot do.
package installed

import (
	"fmt"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// The releases of Velero that matter to Holdfast.
const (
	// Oldest is the first that Holdfast supports.
	Oldest = "1.14.0"
	// withItemBlocks tells a plugin of claims before their turn.
	withItemBlocks = "1.15.0"
	// WithRestoreFilters has Restore.spec.resourcePolicy, and lets a plugin bring items past a Restore's filters.
	WithRestoreFilters = "1.18.3"
)

// FollowUpAction is the name of the restore action that makes up for what an older Velero lacks.
// A plugin that has it also obeys the leave-out annotations of a Restore.
const FollowUpAction = keys.Prefix + "restore-follow-up"

// Velero is what a server says of itself.
type Velero struct {
	// Version is "" or a branch's name in a build from source.
	Version string
	// HasPlugin is true of any release of Holdfast's plugin.
	HasPlugin bool
	// PluginLeavesOut says that the plugin obeys the leave-out annotations of a Restore.
	PluginLeavesOut bool
	// HasKubeVirtPlugin is true of any release of kubevirt-velero-plugin.
	HasKubeVirtPlugin bool
}

func describe(status velerov1.ServerStatusRequestStatus) Velero {
	v := Velero{Version: status.ServerVersion}
	for _, plugin := range status.Plugins {
		v.HasPlugin = v.HasPlugin || strings.HasPrefix(plugin.Name, keys.Prefix)
		v.PluginLeavesOut = v.PluginLeavesOut || plugin.Name == FollowUpAction
		v.HasKubeVirtPlugin = v.HasKubeVirtPlugin || strings.HasPrefix(plugin.Name, "kubevirt-velero-plugin/")
	}
	return v
}

// Before is false for a server whose version is no number. A distribution's suffix, as in v1.14.1-OADP, does not count.
func (v Velero) Before(release string) bool {
	own, err := version.ParseGeneric(v.Version)
	return err == nil && own.LessThan(version.MustParseGeneric(release))
}

func (v Velero) String() string {
	if v.Version == "" {
		return "this Velero"
	}
	return "Velero " + v.Version
}

// Limits says, a sentence for each, what Holdfast cannot do on this Velero.
func (v Velero) Limits() []string {
	var limits []string
	if v.Before(withItemBlocks) {
		limits = append(limits, fmt.Sprintf("On %s, a backup snapshots one PVC after another. From %s on, it takes them side by side.", v, withItemBlocks))
	}
	if v.Before(WithRestoreFilters) {
		limits = append(limits, fmt.Sprintf("On %s, a restore that leaves out ConfigMaps cannot bring VolumeSnapshots back. From %s on, it can.", v, WithRestoreFilters))
	}
	return limits
}
