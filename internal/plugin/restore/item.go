package restore

import (
	"context"
	"path"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/datavolumes"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/retention"
)

// Result is what Velero is to do with an item, which the Session has edited in place.
type Result struct {
	Skip bool
	// NeedsCarrier asks for the namespace's snapshots to be restored first, whatever the filters say.
	NeedsCarrier bool
	// NeedsClaim asks for the claim of the item's name to be restored first.
	NeedsClaim bool
	// Warning goes on the Restore, which can still end Completed.
	Warning   string
	Operation string
}

// restoring is one item on its way back.
type restoring struct {
	Result
	item, archived *unstructured.Unstructured
	kind           schema.GroupKind
	op             operation
	// handsOff is why an override has the item left alone, if one does.
	handsOff string
}

// Item makes every change that Holdfast makes to one item.
func (s *Session) Item(ctx context.Context, item, archived *unstructured.Unstructured) (Result, error) {
	r := &restoring{item: item, archived: archived, kind: item.GroupVersionKind().GroupKind(), op: newOperation(s.target(archived.GetNamespace()))}
	settings, settingsErr := s.settings()
	s.reportSettings(r, settings, settingsErr)
	if settingsErr == nil {
		s.followLackingClaims(ctx, r, settings)
	}
	var err error
	switch {
	case isLeftOut(s.restore, archived):
		r.Skip = !s.setNativeDiskAside(r)
	case r.kind == kube.ConfigMapKind && item.GetName() == records.CarrierName:
		s.restoreSnapshots(ctx, r)
	case settingsErr == nil && (r.kind == kube.SnapshotKind || r.kind == groups.SnapshotKind):
		err = s.prepareArchivedSnapshot(ctx, r, settings)
	case settingsErr == nil && (r.kind == contentKind || r.kind == groups.ContentKind):
		err = s.restoreArchivedContent(ctx, r, settings)
	case settingsErr == nil:
		err = s.fix(ctx, r, settings)
	// Without its settings Holdfast leaves an item as it is, unless a claim or a VM could then come back with the wrong data.
	case r.kind == kube.ClaimKind && kube.IsEphemeralClaim(archived):
		s.leaveOutEphemeralClaim(ctx, r)
	case r.kind == kube.ClaimKind:
		err = s.restoreClaim(ctx, r)
	case r.kind == kube.VolumeKind, r.kind == contentKind, isGroupKind(r.kind):
		err = settingsErr
	default:
		err = s.fixForKubeVirt(ctx, r)
	}
	if settingsErr == nil && err == nil {
		s.warnOfPartialBackup(r, settings)
		s.followOwners(ctx, r, settings)
	}
	r.Operation = r.op.id()
	return r.Result, err
}

// reportSettings fails the restore for each thing that is wrong with the settings, once, on the first item that meets it.
func (s *Session) reportSettings(r *restoring, settings *settings, err error) {
	problems := []error{err}
	if err == nil {
		problems = settings.scope.Problems
	}
	for _, problem := range problems {
		if !s.reportedProblems[problem.Error()] {
			s.reportedProblems[problem.Error()] = true
			s.fail(r, "Holdfast's settings", problem)
		}
	}
}

// fail makes the restore end PartiallyFailed, if there is an error. The item is still restored.
func (s *Session) fail(r *restoring, subject string, err error) {
	if err != nil {
		s.addFailure(r, subject+": "+err.Error())
	}
}

func (s *Session) addFailure(r *restoring, message string) {
	message = strings.ReplaceAll(message, "\n", "; ")
	s.Log.Error(message)
	r.op.Failures = append(r.op.Failures, message)
}

// warn puts a warning on the Restore, unless the item is skipped.
func (s *Session) warn(r *restoring, message string) {
	s.Log.Warn(message)
	r.Warning = message
}

func (r *restoring) title() string {
	return r.kind.Kind + " " + path.Join(r.op.Namespace, r.item.GetName())
}

// fix follows the order of precedence: unmanaged wins, then Holdfast's fixes, then the patch, then ignore-fields.
func (s *Session) fix(ctx context.Context, r *restoring, settings *settings) error {
	kube.Unannotate(r.item, keys.Record, keys.RecordedIn, keys.RestoredFrom, keys.LeftOut)
	reason, err := settings.scope.HandsOff(ctx, r.kind, r.item, r.op.Namespace)
	s.fail(r, r.title(), err)
	if reason != "" {
		r.handsOff = reason
		s.Log.Debugf("%s is left alone: %s", r.title(), reason)
		if r.kind == kube.ClaimKind {
			s.warnOfUnusedData(r, settings, reason)
		}
		return nil
	}
	if datavolumes.Working(r.kind.Kind, r.archived) {
		s.Log.Infof("%s is one of CDI's working objects, and is skipped", r.title())
		r.Skip = true
		return nil
	}
	if r.kind == kube.ClaimKind && kube.IsEphemeralClaim(r.archived) {
		s.leaveOutEphemeralClaim(ctx, r)
		return nil
	}
	if err := s.fixForKubeVirt(ctx, r); err != nil || r.Skip || isOmitted(r.item) {
		return err
	}
	edits, err := overrides.ParseEdits(r.item)
	s.fail(r, r.title(), err)
	var original *unstructured.Unstructured
	if !edits.Empty() {
		original = r.item.DeepCopy()
	}
	if err := s.fixKind(ctx, r, settings, edits); err != nil || r.Skip {
		return err
	}
	s.dropOwnersOfClaimTemplates(ctx, r)
	s.fail(r, r.title()+" keeps its finalizers", s.removeStaleFinalizers(ctx, r, settings))
	s.fail(r, r.title(), edits.Apply(r.item, original, s.admit(ctx, r.op.Namespace)))
	return nil
}

func (s *Session) fixKind(ctx context.Context, r *restoring, settings *settings, edits overrides.Edits) error {
	switch r.kind {
	case kube.VolumeKind:
		return s.restoreVolume(ctx, r, settings)
	case kube.ClaimKind:
		retention.ClearState(r.item)
		datavolumes.FixClaim(r.item, r.archived)
		if edits.PinsSource() {
			s.warnOfUnusedData(r, settings, keys.IgnoreFields+" pins its source")
			return nil
		}
		return s.restoreClaim(ctx, r)
	case datavolumes.Kind:
		datavolumes.Fix(r.item, s.target)
		s.fail(r, r.title(), s.restoreDataVolume(ctx, r, settings))
	case datavolumes.VirtualMachineKind:
		datavolumes.Fix(r.item, s.target)
	}
	return nil
}

// admit asks the API server about a patched item. If it were refused later, the object would be missing.
func (s *Session) admit(ctx context.Context, namespace string) func(*unstructured.Unstructured) error {
	return func(patched *unstructured.Unstructured) error {
		trial := patched.DeepCopy()
		trial.SetNamespace(namespace)
		trial.SetManagedFields(nil)
		return client.IgnoreAlreadyExists(s.Client.Create(ctx, trial, client.DryRunAll))
	}
}

// warnOfUnusedData warns if an override keeps a claim from the data that the backup has for it.
func (s *Session) warnOfUnusedData(r *restoring, settings *settings, reason string) {
	archived, err := kube.Typed[corev1.PersistentVolumeClaim](r.archived)
	if err != nil || !s.restoresVolumes() {
		return
	}
	record, _, err := records.ReadClaim(archived, settings.backup)
	if err != nil || record != nil && (record.Storage != nil || record.Cover == records.CoverFailed) {
		s.warn(r, r.op.Namespace+"/"+r.item.GetName()+" "+withoutDataWarning(reason))
	}
}
