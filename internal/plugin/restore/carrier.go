package restore

import (
	"context"
	"errors"
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// restoreSnapshots restores a namespace's VolumeSnapshots, whose records ride on an archived ConfigMap, the carrier.
// The ConfigMap itself is Kubernetes' to make.
func (s *Session) restoreSnapshots(ctx context.Context, r *restoring) {
	_, hasRecords := r.archived.Object[keys.Records]
	r.Skip = hasRecords
	if err := s.restoreRecordedSnapshots(ctx, r); err != nil {
		r.Skip = true
		s.fail(r, fmt.Sprintf("The VolumeSnapshots of namespace %s, on ConfigMap %s, were not restored", r.archived.GetNamespace(), records.CarrierName), err)
	}
}

// restoreRecordedSnapshots returns an error only if it cannot read the records. A snapshot that cannot be made fails the restore by its name.
func (s *Session) restoreRecordedSnapshots(ctx context.Context, r *restoring) error {
	settings, err := s.settings()
	if err != nil {
		return err
	}
	if !s.restoresVolumes() || !settings.filter.Snapshots {
		return nil
	}
	recorded, backup, err := records.ReadCarrier(r.archived, settings.backup)
	if err != nil {
		return err
	}
	var pairs []holds.Pair
	groups := restoredGroups{}
	for _, record := range recorded {
		pair, wanted := s.planSnapshot(ctx, r, settings, record)
		if wanted && s.joinGroup(ctx, r, backup, groups, record, &pair) {
			pairs = append(pairs, pair)
		}
	}
	errs := kube.Each(s.Config.Concurrency, len(pairs), func(i int) error { return s.restoreSnapshot(ctx, backup, r.archived.GetNamespace(), pairs[i]) })
	refused := map[holds.Handle]bool{}
	for i, pair := range pairs {
		if errs[i] == nil {
			r.op.Snapshots = append(r.op.Snapshots, pair.Snapshot.Name)
			continue
		}
		s.addFailure(r, snapshotFailure(r.op.Namespace, pair.Snapshot.Name, errs[i].Error()))
		refused[handleOf(pair.Storage)] = true
	}
	s.followOwnersOfSnapshots(ctx, r, settings, recorded)
	if len(refused) > 0 {
		s.tidy(ctx, holds.Among(refused))
	}
	return nil
}

func snapshotFailure(namespace, name, cause string) string {
	return fmt.Sprintf("VolumeSnapshot %s/%s was not restored: %s", namespace, name, cause)
}

// planSnapshot applies the filters and the overrides to one record.
func (s *Session) planSnapshot(ctx context.Context, r *restoring, settings *settings, record records.Snapshot) (holds.Pair, bool) {
	origin, title := r.archived.GetNamespace(), "VolumeSnapshot "+r.op.Namespace+"/"+record.Name
	if !s.wantsRecord(ctx, r, settings, record) {
		return holds.Pair{}, false
	}
	pair := holds.Pair{Snapshot: metav1.ObjectMeta{Namespace: origin, Name: record.Name, Labels: record.Labels, Annotations: record.Annotations}, Storage: record.Storage}
	reason, err := settings.scope.HandsOff(ctx, kube.SnapshotKind, &pair.Snapshot, r.op.Namespace)
	s.fail(r, title, err)
	if reason != "" {
		s.Log.Warnf("%s is not restored: %s", title, reason)
		return pair, false
	}
	pair.Snapshot.Namespace = r.op.Namespace
	// Velero deletes snapshots that have this label, as its own.
	delete(pair.Snapshot.Labels, velerov1.BackupNameLabel)
	s.fail(r, title, s.editSnapshot(ctx, &pair, record.Source))
	return pair, true
}

// editSnapshot notes the original source, and applies the snapshot's own patch and ignore-fields.
func (s *Session) editSnapshot(ctx context.Context, pair *holds.Pair, source snapshotv1.VolumeSnapshotSource) error {
	if pair.Snapshot.Annotations[keys.Patch] == "" && pair.Snapshot.Annotations[keys.IgnoreFields] == "" {
		return noteOriginal(&pair.Snapshot, keys.OriginalSource, source)
	}
	manifest := &holds.Snapshot{ObjectMeta: pair.Snapshot, Spec: snapshotv1.VolumeSnapshotSpec{Source: source}}
	manifest.SetGroupVersionKind(kube.SnapshotKind.WithVersion("v1"))
	if pair.Storage.Class != "" {
		manifest.Spec.VolumeSnapshotClassName = &pair.Storage.Class
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(manifest)
	if err != nil {
		return err
	}
	original := &unstructured.Unstructured{Object: fields}
	item := original.DeepCopy()
	edits, parseErr := overrides.ParseEdits(item)
	editErr := errors.Join(parseErr, noteOriginal(item, keys.OriginalSource, source), edits.Apply(item, original, s.admit(ctx, pair.Snapshot.Namespace)))
	edited, err := kube.Typed[holds.Snapshot](item)
	if err == nil {
		pair.Snapshot, pair.Storage.Class = edited.ObjectMeta, ptr.Deref(edited.Spec.VolumeSnapshotClassName, "")
	}
	return errors.Join(editErr, err)
}

func (s *Session) restoreSnapshot(ctx context.Context, backup records.Identity, origin string, pair holds.Pair) error {
	exists, err := snapshots.AlreadyPaired(ctx, s.Client, pair.Snapshot.Namespace, pair.Snapshot.Name, handleOf(pair.Storage))
	if exists || err != nil {
		return err
	}
	return s.makePair(ctx, backup, origin, pair)
}
