package snapshots

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// ListUserSnapshots lists the VolumeSnapshots that users made, in one namespace or with "" in all.
// It leaves out those that Velero, Holdfast and CDI made for their own work. A cluster without the CRD has none.
func ListUserSnapshots(ctx context.Context, c client.Reader, namespace string) ([]*holds.Snapshot, error) {
	listed, err := holds.ListSnapshots(ctx, c, namespace)
	if err != nil && !kube.NotServed(err) {
		return nil, fmt.Errorf("listing VolumeSnapshots: %w", err)
	}
	var users []*holds.Snapshot
	for i := range listed {
		snapshot := &listed[i]
		if MadeForBackup(snapshot) || datavolumes.Working(kube.SnapshotKind.Kind, snapshot) {
			continue
		}
		forRestore, err := madeForRestore(ctx, c, snapshot)
		if err != nil {
			return nil, err
		}
		if !forRestore {
			users = append(users, snapshot)
		}
	}
	return users, nil
}

// madeForRestore asks the content as well, since a user may give a snapshot any name.
func madeForRestore(ctx context.Context, c client.Reader, snapshot *holds.Snapshot) (bool, error) {
	if !strings.HasPrefix(snapshot.Name, WorkingPrefix) {
		return false, nil
	}
	content, err := ContentOf(ctx, c, snapshot)
	return content == nil || holds.RoleOf(content) == holds.RoleWorking, err
}

// IsMemberOfCut reports whether a VolumeSnapshot belongs to a group that a backup is taking.
func IsMemberOfCut(snapshot *holds.Snapshot) bool {
	owner := groups.OwnerOf(snapshot)
	return owner != nil && holds.IsCutName(owner.Name)
}

var restoredByVelero = regexp.MustCompile(`^[0-9a-f]{64}$`)

// MadeForBackup reports whether Velero or a cut of Holdfast's made a snapshot for its own use.
// Velero's label alone does not show that: tools copy it from restored claims to their snapshots.
func MadeForBackup(snapshot *holds.Snapshot) bool {
	for _, owner := range snapshot.OwnerReferences {
		if strings.HasPrefix(owner.APIVersion, "velero.io/") {
			return true
		}
	}
	_, labelled := snapshot.Labels[velerov1.BackupNameLabel]
	_, grouped := snapshot.Labels[velerov1.BackupUIDLabel]
	// Velero 1.14 restores its snapshots under their own names, without the generateName.
	restoredUnderItsName := strings.HasPrefix(snapshot.Name, "velero-") && snapshot.Spec.Source.PersistentVolumeClaimName == nil &&
		snapshot.Labels[velerov1.RestoreNameLabel] != "" && snapshot.Annotations[velerov1.VolumeSnapshotHandleAnnotation] != ""
	return holds.CutFor(snapshot) != "" || IsMemberOfCut(snapshot) ||
		labelled && (grouped || strings.HasPrefix(snapshot.GenerateName, "velero-") || restoredByVelero.MatchString(snapshot.Name) || restoredUnderItsName)
}
