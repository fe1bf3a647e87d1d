package points

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/internal/volumes"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// Gather reads what Choose needs to bring a namespace back into target, which is the same unless it is mapped.
func (l *Library) Gather(ctx context.Context, namespace, target string, wish Wish) (Facts, error) {
	facts := Facts{Name: namespace, Now: time.Now()}
	var err error
	if facts.Target, err = kube.Find[corev1.Namespace](ctx, l.Client, "", target); err != nil {
		return facts, err
	}
	var live corev1.PersistentVolumeClaimList
	if err := l.Client.List(ctx, &live, client.InNamespace(target)); err != nil {
		return facts, fmt.Errorf("listing claims: %w", err)
	}
	for i := range live.Items {
		facts.Live = append(facts.Live, &live.Items[i])
	}
	facts.Volumes = facts.outliving(l.Volumes, target)
	if facts.Dangling, err = l.dangling(ctx, facts, target); err != nil {
		return facts, err
	}
	if err := l.readBackups(ctx, &facts, wish); err != nil {
		return facts, err
	}
	// Most namespaces lack nothing, and then it does not matter which claims belong together.
	if plan, _ := Choose(facts, wish); facts.Target != nil && len(plan.ToBringBack()) > 0 {
		facts.Workloads, err = l.workloads(ctx, target)
	}
	return facts, err
}

func (l *Library) readBackups(ctx context.Context, facts *Facts, wish Wish) error {
	wanted := facts.worthReading(wish)
	reading, err := l.Read(ctx, facts.Name, func(backup *velerov1.Backup) bool { return wanted(backup) }, func(backup *Backup) {
		facts.Backups = append(facts.Backups, backup)
		wanted = facts.worthReading(wish)
	})
	facts.Useless, facts.Unread = reading.Useless, reading.Unread
	if err != nil || wish.FromBackup == "" || slices.ContainsFunc(facts.Backups, func(read *Backup) bool { return read.Name == wish.FromBackup }) {
		return err
	}
	asked, err := archive.FindRestorable(ctx, l.Client, l.VeleroNamespace, wish.FromBackup)
	if err != nil {
		return err
	}
	contents, err := l.download(ctx, asked)
	if err == nil && len(contents.Counts[facts.Name]) > 0 {
		facts.Backups = append(facts.Backups, l.part(asked, facts.Name))
		slices.SortStableFunc(facts.Backups, func(a, b *Backup) int { return b.Taken().Compare(a.Taken()) })
	}
	return err
}

// outliving returns the volumes that have a lost claim's last write, or will once a deletion that is under way has ended.
func (f Facts) outliving(all []corev1.PersistentVolume, target string) []Volume {
	var outliving []Volume
	for i := range all {
		volume, ref := &all[i], all[i].Spec.ClaimRef
		if ref == nil || ref.Namespace != f.Name && ref.Namespace != target {
			continue
		}
		marks, _ := trash.Current(volume) // With marks that cannot be read, it is a Retain volume like any other.
		found := Volume{PersistentVolume: volume, Claim: notedClaim(volume, marks.Claim), InTrash: marks.Policy != corev1.PersistentVolumeReclaimRetain}
		found.Released = cmp.Or(trash.DeletedAt(volume), f.Now)
		at := slices.IndexFunc(f.Live, func(claim *corev1.PersistentVolumeClaim) bool { return claim.UID == ref.UID })
		// A pod keeps such a claim's volume whole, and a recovery can still save it. A namespace's deletion takes the pod too.
		stillMounted := at >= 0 && f.Live[at].DeletionTimestamp != nil && f.Target != nil && f.Target.DeletionTimestamp == nil
		switch {
		case !volumes.Retained(volume) && !stillMounted:
			continue
		case marks.Pin == trash.PinMoving:
			continue // It has a copy that a recovery is on its way to put in place, and no write of its own.
		case trash.InTrash(volume) && ref.Namespace == f.Name:
		case trash.Reserved(volume) && marks.Claim.Namespace == f.Name:
		case at >= 0 && !f.isInOrder(f.Live[at]) && ref.Namespace == f.Name:
			found.Claim = f.Live[at]
		// Kubernetes has not yet noticed that the claim has gone.
		case at < 0 && volume.Status.Phase == corev1.VolumeBound && ref.Namespace == f.Name && f.Name == target:
		default:
			continue
		}
		outliving = append(outliving, found)
	}
	return outliving
}

// notedClaim returns a volume's claim as the trash noted it, or else the smallest that binds the volume.
func notedClaim(volume *corev1.PersistentVolume, notes trash.ClaimNotes) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{
		Namespace: notes.Namespace, Name: notes.Name, UID: notes.UID, Labels: notes.Labels, Annotations: notes.Annotations, OwnerReferences: notes.Owners,
		CreationTimestamp: metav1.NewTime(cmp.Or(notes.Created, volume.CreationTimestamp.Time)),
	}}
	claim.Spec = ptr.Deref(notes.Spec, corev1.PersistentVolumeClaimSpec{
		AccessModes: volume.Spec.AccessModes, VolumeMode: volume.Spec.VolumeMode, StorageClassName: &volume.Spec.StorageClassName,
		Resources: corev1.VolumeResourceRequirements{Requests: volume.Spec.Capacity},
	})
	claim.Spec.VolumeName, claim.Status.Phase = volume.Name, corev1.ClaimBound
	return claim
}

// dangling returns the snapshots that a namespace's deletion left. Those that were deleted in a namespace that still lives were meant to go.
func (l *Library) dangling(ctx context.Context, facts Facts, target string) ([]Dangling, error) {
	volumeOf := map[holds.Handle]string{}
	for _, standing := range l.Standings {
		// Most are the backups' own, which come back by a restore.
		if !slices.ContainsFunc(standing.Entries, func(entry holds.Entry) bool { return entry.Role == holds.RoleUser || entry.Role == holds.RoleRestored }) {
			continue
		}
		for _, entry := range standing.Entries {
			ofLiveNamespace := facts.Target != nil && facts.Target.DeletionTimestamp == nil && target == facts.Name &&
				!entry.Content.CreationTimestamp.Before(&facts.Target.CreationTimestamp)
			if entry.Content.Spec.VolumeSnapshotRef.Namespace == facts.Name && entry.Use == holds.Dangling && !ofLiveNamespace {
				volumeOf[standing.Handle] = cmp.Or(volumeOf[standing.Handle], ptr.Deref(entry.Content.Spec.Source.VolumeHandle, ""))
			}
		}
	}
	if len(volumeOf) == 0 {
		return nil, nil
	}
	plan, err := snapshots.Rescue{Client: l.Client, Ledger: holds.NewLedger(l.Client, workers), From: facts.Name, To: target}.Plan(ctx)
	var dangling []Dangling
	for _, snapshot := range plan {
		if volume, wanted := volumeOf[snapshot.Handle]; wanted && snapshot.Error == "" {
			dangling = append(dangling, Dangling{snapshot, volume})
		}
	}
	return dangling, err
}

// workloads is empty for an account that may not list them. The backups' own pods and StatefulSets still count then.
func (l *Library) workloads(ctx context.Context, namespace string) (archive.Workloads, error) {
	var workloads archive.Workloads
	var pods corev1.PodList
	var sets appsv1.StatefulSetList
	for _, list := range []client.ObjectList{&pods, &sets} {
		if err := l.Client.List(ctx, list, client.InNamespace(namespace)); err != nil && !apierrors.IsForbidden(err) {
			return workloads, fmt.Errorf("listing the workloads of namespace %s: %w", namespace, err)
		}
	}
	for i := range pods.Items {
		workloads.AddPod(&pods.Items[i])
	}
	for _, set := range sets.Items {
		workloads.StatefulSets = append(workloads.StatefulSets, set.Name)
	}
	return workloads, nil
}
