package restore

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/kubevirt"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// Velero restores the carrier, which brings the VolumeSnapshots, then KubeVirt's contents, and then its VirtualMachineSnapshots.
// An error that is returned here drops the item and fails the restore, and so KubeVirt takes nothing anew.

// machineSnapshot is a VirtualMachineSnapshot that gets its status back once the operation's VolumeSnapshots are ready.
type machineSnapshot struct {
	Version       string         `json:"version"`
	Name          string         `json:"name"`
	Status        map[string]any `json:"status"`
	Content       string         `json:"content"`
	ContentStatus map[string]any `json:"contentStatus"`
}

func (s *Session) restoreMachineSnapshotContent(ctx context.Context, r *restoring) error {
	missing, err := s.missingSnapshots(ctx, r.op.Namespace, r.archived)
	if err != nil {
		return err
	}
	if omission := kubevirt.OmitContent(r.archived, missing); omission.Reason != "" {
		s.omit(r, omission)
		return nil
	}
	kubevirt.FixContent(r.item, r.op.Namespace)
	return nil
}

func (s *Session) restoreMachineSnapshot(ctx context.Context, r *restoring) error {
	facts, err := s.gatherMachineSnapshot(ctx, r)
	if err != nil {
		return err
	}
	plan := kubevirt.PlanSnapshot(facts)
	switch {
	case plan.Failure:
		s.addFailure(r, r.title()+" was not restored: "+plan.Reason)
		r.Skip = true
	case plan.Reason != "":
		s.omit(r, plan.Omission)
	}
	if plan.NeedsStatus {
		pending := &machineSnapshot{Version: r.item.GroupVersionKind().Version, Name: r.item.GetName(), Content: facts.Content.GetName()}
		pending.Status, pending.ContentStatus = kubevirt.RestoredStatus(r.archived)
		r.op.MachineSnapshot, r.op.Snapshots = pending, kubevirt.VolumeSnapshots(facts.Content)
	}
	return kubevirt.Disarm(r.item)
}

func (s *Session) gatherMachineSnapshot(ctx context.Context, r *restoring) (facts kubevirt.SnapshotFacts, err error) {
	facts.Archived = r.archived
	version := r.item.GroupVersionKind().Version
	facts.Live, err = s.findCustom(ctx, kubevirt.SnapshotKind.WithVersion(version), r.op.Namespace, r.item.GetName())
	if err != nil || kubevirt.ContentName(r.archived) == "" {
		return facts, err
	}
	facts.Content, err = s.findCustom(ctx, kubevirt.ContentKind.WithVersion(version), r.op.Namespace, kubevirt.ContentName(r.archived))
	if facts.Content == nil {
		return facts, err
	}
	facts.Missing, err = s.missingSnapshots(ctx, r.op.Namespace, facts.Content)
	return facts, err
}

// missingSnapshots returns those of a content's VolumeSnapshots that a namespace lacks.
func (s *Session) missingSnapshots(ctx context.Context, namespace string, content *unstructured.Unstructured) ([]string, error) {
	var missing []string
	for _, name := range kubevirt.VolumeSnapshots(content) {
		live, err := kube.Find[holds.Snapshot](ctx, s.Client, namespace, name)
		if err != nil && !kube.NotServed(err) {
			return nil, err
		}
		if live == nil || live.DeletionTimestamp != nil {
			missing = append(missing, name)
		}
	}
	return missing, nil
}

// findCustom returns nil for an object that does not exist.
func (s *Session) findCustom(ctx context.Context, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	object := customObject(kind, namespace, name)
	err := s.Client.Get(ctx, client.ObjectKeyFromObject(object), object)
	if apierrors.IsNotFound(err) || kube.NotServed(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s %s/%s: %w", kind.Kind, namespace, name, err)
	}
	return object, nil
}

func customObject(kind schema.GroupVersionKind, namespace, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(namespace)
	object.SetName(name)
	return object
}

// finishMachineSnapshot gives an operation's VirtualMachineSnapshot its status, if the findings on its VolumeSnapshots allow that.
func (s *Session) finishMachineSnapshot(ctx context.Context, op operation, ofSnapshots []finding) ([]finding, error) {
	pending := op.MachineSnapshot
	if pending == nil || countPending(ofSnapshots) > 0 {
		return nil, nil
	}
	failed := func(cause string) []finding {
		subject := kubevirt.SnapshotKind.Kind + " " + op.Namespace + "/" + pending.Name
		return []finding{{snapshots.Verdict{State: snapshots.StateFailed, Cause: cause}, subject, subject + " was not restored: " + cause}}
	}
	if slices.ContainsFunc(ofSnapshots, func(one finding) bool { return one.State == snapshots.StateFailed }) {
		return failed("a VolumeSnapshot of it did not come back, so it stays Failed"), nil
	}
	live, err := s.findCustom(ctx, kubevirt.SnapshotKind.WithVersion(pending.Version), op.Namespace, pending.Name)
	switch {
	case err != nil:
		return nil, err
	case live == nil:
		return failed("it was refused, renamed or deleted. See the restore's other errors"), nil
	case kubevirt.ContentName(live) == pending.Content:
		return nil, nil
	case !kubevirt.AwaitsStatus(live):
		return failed(kubevirt.NameTaken), nil
	}
	// The content comes first: without a creationTime, KubeVirt would take a VolumeSnapshot of it again if one went missing.
	err = s.patchStatus(ctx, customObject(kubevirt.ContentKind.WithVersion(pending.Version), op.Namespace, pending.Content), pending.ContentStatus)
	if err == nil {
		err = s.patchStatus(ctx, live, pending.Status)
	}
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return failed("it stays Failed, as its status was refused: " + err.Error() + ". Change that, and restore again"), nil
	}
	return nil, err
}

// patchStatus also serves an older KubeVirt, whose CRDs have no status subresource.
func (s *Session) patchStatus(ctx context.Context, object client.Object, status map[string]any) error {
	body, err := json.Marshal(map[string]any{"status": status})
	if err != nil {
		return err
	}
	patch := client.RawPatch(types.MergePatchType, body)
	err = s.Client.Status().Patch(ctx, object, patch)
	if apierrors.IsNotFound(err) {
		return s.Client.Patch(ctx, object, patch)
	}
	return err
}
