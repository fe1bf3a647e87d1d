// Package restore is Holdfast's part in one Velero restore.
//
// Session.Item is called for each item, and Session.Progress for what an item left to wait for. Start at restoreClaim.
//
// It reports through operations: a log line does not count on a Restore, and a returned error drops the item.
package restore

import (
	"context"
	"fmt"
	"strings"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/plugin"
	"github.com/holdfast-dev/holdfast/internal/plugin/scope"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/internal/velero/modifiers"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// Session is one phase of one restore. Velero calls it for one item or operation at a time.
type Session struct {
	*plugin.Host
	restore *velerov1.Restore

	// These read once, and again after an error.
	settings        func() (*settings, error)
	snapshotClasses func() (snapshots.Classes, error)
	storageClasses  kube.Memo[string, *storagev1.StorageClass]

	// reportedProblems has the problems with the settings that have failed the restore already.
	reportedProblems map[string]bool
	// createdVolumes has the PersistentVolumes whose object this restore made, for storage that exists already.
	createdVolumes map[string]bool
	// nativeDisks has the archived names of the PersistentVolumes for which a native snapshotter has made a disk.
	nativeDisks map[string]bool
	lacking     lackingClaims
	served      *servedAPI
	relinking   *relinking
	// slowSnapshots is set once a claim's VolumeSnapshot was not ready at once. Later claims do not wait for theirs.
	slowSnapshots bool
	// lastProgress is when Progress last saw something finish.
	lastProgress time.Time
}

// settings is what holds for every item of a restore.
type settings struct {
	backup    *velerov1.Backup
	cluster   string
	filter    *filters.Filter
	modifiers modifiers.Rules
	scope     *scope.Scope
}

// NewSession makes no call to the cluster.
func NewSession(ctx context.Context, host *plugin.Host, restore *velerov1.Restore) *Session {
	s := &Session{Host: host.Retrying(), restore: restore, reportedProblems: map[string]bool{}, createdVolumes: map[string]bool{}, nativeDisks: map[string]bool{}}
	s.lacking = lackingClaims{offered: map[string]bool{}, reported: map[string]bool{}}
	s.relinking = s.newRelinking(ctx, host.Client)
	s.settings = kube.Once(func() (*settings, error) { return s.readSettings(ctx) })
	// Velero restores classes before any claim or ConfigMap.
	s.snapshotClasses = kube.Once(func() (snapshots.Classes, error) { return snapshots.ListClasses(ctx, s.Client) })
	return s
}

func (s *Session) readSettings(ctx context.Context) (*settings, error) {
	backup, err := s.readBackup(ctx)
	if err != nil {
		return nil, err
	}
	cluster, err := kube.ClusterID(ctx, s.Client)
	if err != nil {
		return nil, err
	}
	filter, err := filters.ForRestore(ctx, s.Client, s.Discovery, s.restore)
	if err != nil {
		return nil, err
	}
	filter.Snapshots = filter.Snapshots && s.restore.Annotations[keys.LeaveOutSnapshots] != "true"
	rules, err := modifiers.ForRestore(ctx, s.Client, s.restore)
	if err != nil {
		return nil, err
	}
	return &settings{backup: backup, cluster: cluster, filter: filter, modifiers: rules, scope: scope.New(s.Host, "Restore", s.restore)}, nil
}

func (s *Session) readBackup(ctx context.Context) (*velerov1.Backup, error) {
	var backup velerov1.Backup
	if err := s.Client.Get(ctx, client.ObjectKey{Namespace: s.restore.Namespace, Name: s.restore.Spec.BackupName}, &backup); err != nil {
		return nil, fmt.Errorf("reading Backup %s: %w", s.restore.Spec.BackupName, err)
	}
	return &backup, nil
}

func (s *Session) backupWanted(ctx context.Context) error {
	backup, err := s.readBackup(ctx)
	if err == nil && backup.Status.Phase == velerov1.BackupPhaseDeleting {
		return holds.ErrBackupDeleting
	}
	return err
}

// target applies the namespace mapping: actions see an item's original namespace.
func (s *Session) target(namespace string) string {
	if mapped, isMapped := s.restore.Spec.NamespaceMapping[namespace]; isMapped {
		return mapped
	}
	return namespace
}

func (s *Session) allowsEmpty() bool {
	return strings.EqualFold(overrides.Clean(s.restore.Annotations[keys.AllowEmpty]), "true")
}

func (s *Session) restoresVolumes() bool { return ptr.Deref(s.restore.Spec.RestorePVs, true) }
