package restore

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/owners"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

// followOwnersOfSnapshots is for the snapshots that a carrier has restored, none of which an override has left alone.
func (s *Session) followOwnersOfSnapshots(ctx context.Context, r *restoring, settings *settings, recorded []records.Snapshot) {
	if s.Config.Owners.Off {
		return
	}
	restored := sets.New(r.op.Snapshots...)
	for _, record := range recorded {
		// A group's member gets its owner when it joins the group.
		if !restored.Has(record.Name) || record.MemberOf != nil {
			continue
		}
		object := owners.Object{APIVersion: kube.SnapshotKind.Group + "/v1", Kind: kube.SnapshotKind.Kind, Namespace: r.op.Namespace, Name: record.Name, Unlabelled: true}
		old := &metav1.ObjectMeta{Namespace: r.archived.GetNamespace(), UID: record.UID, Annotations: record.Annotations, OwnerReferences: record.Owners}
		s.match(ctx, r, settings, object, old, "")
	}
}
