package backup

import (
	"context"
	"errors"
	"slices"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

var errUnbound = errors.New("no VolumeSnapshotContent with a handle is bound to it. Take it again, or delete it")

// holdAll holds users' snapshots that are ready, and returns their records by namespace. It names those that it could not hold.
func (s *Session) holdAll(ctx context.Context, cluster string, taken survey, ready []*holds.Snapshot) map[string][]records.Snapshot {
	contents := make([]*holds.Content, len(ready))
	errs := kube.Each(s.Config.Concurrency, len(ready), func(i int) (err error) {
		contents[i], err = s.boundContent(ctx, ready[i])
		return err
	})
	described, holdErrs := s.Ledger.HoldAndDescribe(ctx, s.hold, slices.DeleteFunc(slices.Clone(contents), func(c *holds.Content) bool { return c == nil }), cluster)
	recorded := map[string][]records.Snapshot{}
	for i, snapshot := range ready {
		err := errs[i]
		var storage records.Storage
		if contents[i] != nil {
			err, holdErrs = holdErrs[0], holdErrs[1:]
			storage, described = described[0], described[1:]
		}
		switch {
		case err == nil:
			record := s.recordOf(ctx, snapshot, contents[i], storage, cluster)
			record.MemberOf = groupRecord(taken[snapshot.Namespace].groups.OwnerOf(snapshot), storage)
			recorded[snapshot.Namespace] = append(recorded[snapshot.Namespace], record)
		case errors.Is(err, errUnbound), errors.Is(err, errBeingDeleted), errors.Is(err, holds.ErrGoing):
			s.warnOfLeftOut(ctx, taken[snapshot.Namespace], snapshot, err)
		default:
			s.logGap(records.GapSnapshot, snapshot.Namespace, snapshot.Name).Errorf("VolumeSnapshot %s is not in this backup: it could not be held: %v", kube.Name(snapshot), err)
		}
	}
	return recorded
}

func (s *Session) boundContent(ctx context.Context, snapshot *holds.Snapshot) (*holds.Content, error) {
	content, err := snapshots.ContentOf(ctx, s.Client, snapshot)
	if err != nil || content != nil && holds.HandleOf(content).ID != "" {
		return content, err
	}
	// It may have been deleted, content and all, since it was listed.
	live, err := kube.Find[holds.Snapshot](ctx, s.Client, snapshot.Namespace, snapshot.Name)
	if err == nil && (live == nil || live.DeletionTimestamp != nil) {
		return nil, errBeingDeleted
	}
	return nil, errUnbound
}

func (s *Session) recordOf(ctx context.Context, snapshot *holds.Snapshot, content *holds.Content, storage records.Storage, cluster string) records.Snapshot {
	log := s.logIn(snapshot.Namespace)
	log.Infof("VolumeSnapshot %s is snapshot %s, which this backup holds", kube.Name(snapshot), storage.Handle)
	if storage.Cluster != cluster {
		log.Warnf("VolumeSnapshot %s was restored from another cluster, which can still delete its storage. To own the data, make a claim from it and snapshot that", kube.Name(snapshot))
	}
	if storage.Group == nil && (snapshot.Status.VolumeGroupSnapshotName != nil || holds.GroupOf(content) != "") {
		log.Warnf("VolumeSnapshot %s is a member of a group that this backup cannot hold: this cluster does not serve VolumeGroupSnapshots as v1beta1 or later. "+
			"To own the data, make a claim from it and snapshot that", kube.Name(snapshot))
	}
	s.holdSourceOf(ctx, snapshot.Namespace, "VolumeSnapshot "+kube.Name(snapshot), content, &storage, cluster)
	return records.Snapshot{Name: snapshot.Name, UID: snapshot.UID, Owners: snapshot.OwnerReferences, Labels: snapshot.Labels, Annotations: snapshot.Annotations, Source: snapshot.Spec.Source, Storage: storage}
}
