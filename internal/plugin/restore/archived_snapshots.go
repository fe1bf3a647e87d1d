package restore

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/destroy"
	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/plugin/scope"
	"github.com/holdfast-dev/holdfast/internal/velero/filters"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

var contentKind = schema.GroupKind{Group: kube.SnapshotKind.Group, Kind: "VolumeSnapshotContent"}

// Velero 1.16 and older put every VolumeSnapshot into a backup, and any Velero restores them from there. Without EnableCSI
// that takes a new snapshot under the old name. With it, it makes a second pair, whose Retain content keeps the storage for ever.
// So the archived copy only brings the carrier in, whose record gives the snapshot its pair, and is then left out.
// Every Velero archives VolumeGroupSnapshots, which go the same way.

// prepareArchivedSnapshot runs before Velero restores the carrier, and followUpSnapshot after.
func (s *Session) prepareArchivedSnapshot(ctx context.Context, r *restoring, settings *settings) error {
	facts, err := s.gatherArchivedSnapshot(ctx, r, settings)
	if err != nil {
		return err
	}
	if facts.isLeftToVelero() {
		if facts.handsOff && facts.wouldBeCutAnew {
			s.warn(r, r.title()+" is a new snapshot under the old name: Holdfast was told to leave it alone, and Velero restores it with its PVC as the source")
		}
		return s.fix(ctx, r, settings)
	}
	r.NeedsCarrier = facts.recorded()
	s.fail(r, "The spare VolumeSnapshotContent that Velero made for "+r.op.Namespace+"/"+r.archived.GetName(), s.dropVelerosContent(ctx, r))
	return nil
}

func (s *Session) followUpSnapshot(ctx context.Context, r *restoring, settings *settings, carrierKeptOut bool) error {
	facts, err := s.gatherArchivedSnapshot(ctx, r, settings)
	if err != nil || facts.isLeftToVelero() {
		return err
	}
	r.Skip = true
	reader, failure := client.Reader(s.Client), snapshotFailure
	if r.kind == groups.SnapshotKind {
		reader, failure = groups.NewView(s.Client), groupFailure
	}
	live, err := kube.Find[holds.Snapshot](ctx, reader, r.op.Namespace, r.archived.GetName())
	if err != nil {
		return err
	}
	if cause := facts.whyMissing(live != nil, carrierKeptOut); cause != "" {
		s.addFailure(r, failure(r.op.Namespace, r.archived.GetName(), cause))
	}
	return nil
}

func (s *Session) gatherArchivedSnapshot(ctx context.Context, r *restoring, settings *settings) (archivedSnapshotFacts, error) {
	archived, err := asSingle[holds.Snapshot](r.archived)
	if err != nil {
		return archivedSnapshotFacts{}, err
	}
	facts := describeArchivedSnapshot(archived, settings.backup.Name)
	planned, err := asSingle[holds.Snapshot](r.item)
	if err != nil {
		return archivedSnapshotFacts{}, err
	}
	facts.wouldBeCutAnew = planned.Spec.Source.PersistentVolumeClaimName != nil
	facts.pluginRan = records.PluginRanIn(settings.backup)
	facts.wanted = s.restoresVolumes() && settings.filter.IncludesSnapshot(archived.Namespace, archived.Name, archived.Labels)
	if r.kind == groups.SnapshotKind && facts.wanted {
		// Velero archives a VolumeGroupSnapshot even if the backup was told to leave its members out.
		ofBackup, err := filters.ForBackup(ctx, s.Client, s.Discovery, settings.backup)
		facts.wanted = err != nil || ofBackup.Snapshots
	}
	if facts.maker == madeByUser {
		facts.handsOff = settings.scope.Exempts(ctx, r.kind, archived, r.op.Namespace) ||
			scope.New(s.Host, "Backup", settings.backup).Exempts(ctx, r.kind, archived, r.op.Namespace)
	}
	return facts, nil
}

// dropVelerosContent removes the content that Velero's own action, which ran first, has made for the item.
func (s *Session) dropVelerosContent(ctx context.Context, r *restoring) error {
	sourceOf := func(snapshot *unstructured.Unstructured) string {
		name, _, _ := unstructured.NestedString(snapshot.Object, "spec", "source", "volumeSnapshotContentName")
		return name
	}
	name := sourceOf(r.item)
	if name == "" || name == sourceOf(r.archived) {
		return nil
	}
	// The sidecar is writing to a content that new.
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		content, err := kube.Find[holds.Content](ctx, s.Client, "", name)
		if content == nil {
			return err
		}
		reason := whyVelerosContentMayGo(content, s.restore.Name, client.ObjectKey{Namespace: r.op.Namespace, Name: r.item.GetName()})
		if reason == "" {
			return nil
		}
		return client.IgnoreNotFound(destroy.Content(ctx, s.Client, content, reason))
	})
	if err != nil {
		return fmt.Errorf("%w. Delete it, or its snapshot stays in storage for ever", err)
	}
	return nil
}

// restoreArchivedContent leaves out a content that could only do harm.
func (s *Session) restoreArchivedContent(ctx context.Context, r *restoring, settings *settings) error {
	archived, archivedErr := asSingle[holds.Content](r.archived)
	planned, plannedErr := asSingle[holds.Content](r.item)
	if err := errors.Join(archivedErr, plannedErr); err != nil {
		return err
	}
	reason := whyContentIsLeftOut(archived, planned, settings.backup.Name)
	if reason == "" || settings.scope.Exempts(ctx, r.kind, archived, "") {
		return s.fix(ctx, r, settings)
	}
	s.Log.Infof("%s %s is not restored: %s", r.kind.Kind, archived.Name, reason)
	r.Skip = true
	return nil
}
