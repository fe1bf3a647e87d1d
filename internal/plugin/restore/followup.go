package restore

import (
	"context"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/installed"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

const carrierKeptOutCause = "the records are on ConfigMap " + records.CarrierName + ", and a Velero older than " + installed.WithRestoreFilters +
	" keeps that from Holdfast when a restore leaves ConfigMaps out. Restore again with configmaps too"

// FollowUp is called for a claim or a VolumeSnapshot once more, when Velero has restored what Item asked for.
// It also leaves out those of KubeVirt's objects that Item has warned of.
func (s *Session) FollowUp(ctx context.Context, item, archived *unstructured.Unstructured) (Result, error) {
	if isOmitted(item) {
		return Result{Skip: true}, nil
	}
	r := &restoring{item: item, archived: archived, kind: item.GroupVersionKind().GroupKind(), op: newOperation(s.target(archived.GetNamespace()))}
	// A Velero that obeys this annotation takes it off.
	_, ignored := item.GetAnnotations()[velerov1.MustIncludeAdditionalItemRestoreAnnotation]
	kube.Unannotate(item, velerov1.MustIncludeAdditionalItemRestoreAnnotation)
	settings, err := s.settings()
	if err != nil && r.kind == kube.ClaimKind {
		return r.Result, nil // Item has reported it. A claim must not be dropped.
	}
	if err != nil {
		return r.Result, err
	}
	carrierKeptOut := ignored && !settings.filter.ConfigMaps && settings.filter.Snapshots && s.restoresVolumes()
	subject := "The VolumeSnapshots of namespace " + r.op.Namespace + " were not restored"
	switch {
	case r.kind == kube.SnapshotKind, r.kind == groups.SnapshotKind:
		err = s.followUpSnapshot(ctx, r, settings, carrierKeptOut)
	case carrierKeptOut && !s.reportedProblems[subject]:
		s.addFailure(r, subject+": "+carrierKeptOutCause)
	}
	if carrierKeptOut {
		s.reportedProblems[subject] = true
	}
	r.Operation = r.op.id()
	return r.Result, err
}
