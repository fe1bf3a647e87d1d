package rollback

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"github.com/vmware-tanzu/velero/pkg/label"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// Prepare makes the plan, and changes nothing.
func (r *Roller) Prepare(ctx context.Context, request Request) (*Plan, error) {
	f, library, err := r.readNamespace(ctx, request)
	if err != nil {
		return nil, err
	}
	// Finishing a swap needs neither its backup nor Velero.
	earlier := f.earlier()
	if rest, remains := earlier.rest(request); remains && earlier.other == "" {
		f.Request = rest
		err := r.readSource(ctx, library, &f)
		if err != nil && len(earlier.swaps) > 0 {
			return nil, fmt.Errorf("%w\n%s", err, earlier.wayOut())
		}
		if err != nil {
			return nil, err
		}
		f.Request = request
	}
	return makePlan(f)
}

// Copy is how to provision a copy of one claim's earlier bytes, and who used them.
type Copy struct {
	*swap.Swap
	// Staged is set, with its Backup, for a claim that only Velero can fill. The Swap then has no Snapshot.
	Staged *archive.Claim
	Backup *points.Backup
	Block  bool
	// User is that of the backup's pod, or else of a live one.
	User     archive.User
	Warnings []string
}

// FindCopy chooses a claim's bytes as a rollback would, for a temporary claim of a given name. It changes nothing.
func (r *Roller) FindCopy(ctx context.Context, namespace, claim string, from From, temporary string) (Copy, error) {
	f, library, err := r.readNamespace(ctx, Request{Namespace: namespace, Claims: []string{claim}, From: from, As: temporary})
	if err != nil {
		return Copy{}, err
	}
	if err := r.readSource(ctx, library, &f); err != nil {
		return Copy{}, err
	}
	chosen, err := f.choose()
	if err != nil {
		return Copy{}, err
	}
	one := chosen.offerFor(claim)
	if one.lacking != "" {
		return Copy{}, fmt.Errorf("PVC %s/%s cannot be opened: %s. See: holdfast points %[1]s", namespace, claim, one.lacking)
	}
	s := one.beside(f.live[claim], namespace, claim)
	s.Under = temporary
	found := Copy{Swap: s, Staged: one.staged, Backup: one.backup, User: f.workloads.Users[claim], Warnings: chosen.warnings}
	found.Block = cmp.Or(one.volumeMode(), ptr.Deref(s.Claim.Spec.VolumeMode, "")) == corev1.PersistentVolumeBlock
	if chosen.backup != nil {
		if then, had := chosen.backup.Contents.Workloads[namespace].Users[claim]; had {
			found.User = then
		}
	}
	return found, nil
}

func (r *Roller) readNamespace(ctx context.Context, request Request) (facts, *points.Library, error) {
	f := facts{Request: request}
	var err error
	if f.namespace, err = kube.Find[corev1.Namespace](ctx, r.Client, "", f.Namespace); err != nil {
		return f, nil, err
	}
	if f.namespace == nil || f.namespace.DeletionTimestamp != nil {
		return f, nil, fmt.Errorf("namespace %s does not exist, or is being deleted. Check its name. To bring it back, run: holdfast recover %[1]s", f.Namespace)
	}
	if f.live, err = r.readClaims(ctx, f.Namespace); err != nil {
		return f, nil, err
	}
	library, err := points.Open(ctx, r.Client, r.Options)
	if err != nil {
		return f, nil, err
	}
	if library.VolumesDenied {
		return f, nil, errors.New("this account may not list PersistentVolumes. Use one that may")
	}
	var pods corev1.PodList
	if err := r.Client.List(ctx, &pods, client.InNamespace(f.Namespace)); err != nil {
		return f, nil, fmt.Errorf("listing the pods of namespace %s: %w", f.Namespace, err)
	}
	f.volumes, f.pods = library.Volumes, pods.Items
	f.workloads, err = library.Workloads(ctx, f.Namespace)
	for _, name := range slices.Sorted(maps.Keys(f.live)) {
		f.workloads.AddClaim(f.live[name], "")
	}
	return f, library, err
}

func (r *Roller) readClaims(ctx context.Context, namespace string) (map[string]*corev1.PersistentVolumeClaim, error) {
	var claims corev1.PersistentVolumeClaimList
	if err := r.Client.List(ctx, &claims, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("listing the PVCs of namespace %s: %w", namespace, err)
	}
	live := map[string]*corev1.PersistentVolumeClaim{}
	for i := range claims.Items {
		live[claims.Items[i].Name] = &claims.Items[i]
	}
	return live, nil
}

func (r *Roller) readSource(ctx context.Context, library *points.Library, f *facts) error {
	switch {
	case f.Backup != "":
		backup, err := library.Named(ctx, f.Namespace, f.Backup)
		f.backups = []*points.Backup{backup}
		return err
	case f.searches():
		return searchBackups(ctx, library, f)
	}
	for _, name := range sorted(f.Snapshots) {
		named, err := r.snapshotsNamed(ctx, f.Namespace, name)
		if err != nil {
			return err
		}
		for _, snapshot := range named {
			content, err := snapshots.ContentOf(ctx, r.Client, snapshot)
			if err != nil {
				return err
			}
			f.snapshots = append(f.snapshots, userSnapshot{snapshot, content})
		}
	}
	return nil
}

// snapshotsNamed returns the VolumeSnapshot of a name, or else the members of the VolumeGroupSnapshot of that name.
func (r *Roller) snapshotsNamed(ctx context.Context, namespace, name string) ([]*holds.Snapshot, error) {
	snapshot, err := kube.Find[holds.Snapshot](ctx, r.Client, namespace, name)
	if snapshot != nil || err != nil {
		return []*holds.Snapshot{snapshot}, err
	}
	all, err := snapshots.ListUserSnapshots(ctx, r.Client, namespace)
	members := snapshots.MembersOf(name, all)
	if err == nil && len(members) == 0 {
		err = fmt.Errorf("namespace %s has no VolumeSnapshot %s, and no VolumeGroupSnapshot of that name with members. See: holdfast points %[1]s", namespace, name)
	}
	return members, err
}

// searchBackups reads ever older backups until one has the data.
func searchBackups(ctx context.Context, library *points.Library, f *facts) error {
	found := false
	wanted := func(backup *velerov1.Backup) bool {
		ofSchedule := f.Schedule == "" || backup.Labels[velerov1.ScheduleNameLabel] == label.GetValidName(f.Schedule)
		return !found && ofSchedule && (f.Before.IsZero() || backup.Status.StartTimestamp.Time.Before(f.Before.Time))
	}
	reading, err := library.Read(ctx, f.Namespace, wanted, func(backup *points.Backup) {
		f.backups = append(f.backups, backup)
		found = len(f.chooseClaims(fromBackup(backup, f.Before.Time)).gaps) == 0
	})
	f.useless = reading.Useless
	return err
}
