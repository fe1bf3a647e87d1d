package restore

import (
	"context"
	"fmt"
	"slices"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/owners"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
)

// relinking is what a Session knows of owners. An item that completes a link puts it in its operation, and
// Progress carries it out (owners_progress.go).
type relinking struct {
	matcher owners.Matcher
	// client does not retry: Velero asks again, and serves no other restore while Progress waits.
	client client.Client
	// restores reads once, and again after an error.
	restores func() (owners.Restores, error)
	// excluded says of a kind that the restore cannot bring it.
	excluded kube.Memo[schema.GroupKind, bool]
	// process tells this Session from the one that follows a crash.
	process string
	// waited says that some child has had to wait for its owner. Velero does not say when the last item has come,
	// so an operation is needed to name those that waited in vain: the roll call.
	waited                      bool
	rollCallAsked, rollCallSure bool
	// rollCall has the notes, once they are logged.
	rollCall            []string
	recoveredClaimsRead bool
}

func (s *Session) newRelinking(ctx context.Context, unretried client.Client) *relinking {
	return &relinking{client: unretried, process: rand.String(10), restores: kube.Once(func() (owners.Restores, error) {
		target, recovering := s.restore.Labels[keys.RecoveryOf]
		if !recovering {
			return owners.Restores{*s.restore}, nil
		}
		// A recovery that is run again makes a new Restore for the objects that the first did not bring.
		var all velerov1.RestoreList
		if err := s.Client.List(ctx, &all, client.InNamespace(s.restore.Namespace), client.MatchingLabels{keys.RecoveryOf: target}); err != nil {
			return nil, fmt.Errorf("listing the Restores of this recovery: %w", err)
		}
		return slices.DeleteFunc(all.Items, func(other velerov1.Restore) bool { return other.Spec.BackupName != s.restore.Spec.BackupName }), nil
	})}
}

// followOwners sees every item, once it is known whether Velero is to restore it.
func (s *Session) followOwners(ctx context.Context, r *restoring, settings *settings) {
	if s.Config.Owners.Off {
		return
	}
	s.followRecoveredClaims(ctx, r, settings)
	// A VolumeSnapshot comes from its record, and the follow-up action skips its archived copy.
	if !r.Skip && !isOmitted(r.item) && r.kind != kube.SnapshotKind {
		object := owners.Object{APIVersion: r.item.GetAPIVersion(), Kind: r.kind.Kind, Namespace: r.op.Namespace, Name: r.item.GetName()}
		// So does a VolumeGroupSnapshot, but every Velero archives one, with its owners.
		object.Unlabelled = r.kind == groups.SnapshotKind
		s.match(ctx, r, settings, object, r.archived, r.handsOff)
	}
	s.relinking.askForRollCall(&r.op)
}

// followRecoveredClaims takes the claims that holdfast recover has made for items of this restore, which is of one namespace.
func (s *Session) followRecoveredClaims(ctx context.Context, r *restoring, settings *settings) {
	// Claims are relinked only if the configuration names a kind.
	if s.relinking.recoveredClaimsRead || !s.Config.Owners.NamesKinds() || r.archived.GetNamespace() == "" {
		return
	}
	s.relinking.recoveredClaimsRead = true
	claims, err := owners.ReadRecoveredClaims(s.restore)
	s.fail(r, "Restore "+s.restore.Name, err)
	for _, claim := range claims {
		object := owners.Object{APIVersion: "v1", Kind: kube.ClaimKind.Kind, Namespace: r.op.Namespace, Name: claim.Name, UID: claim.UID}
		old, err := owners.Find(ctx, s.Client, object)
		s.fail(r, object.String()+" may lack its owner", err)
		if old == nil {
			continue
		}
		old.Namespace, old.UID, old.OwnerReferences = r.archived.GetNamespace(), claim.OldUID, claim.Owners
		handsOff, err := settings.scope.HandsOff(ctx, kube.ClaimKind, old, r.op.Namespace)
		s.fail(r, object.String(), err)
		s.match(ctx, r, settings, object, old, handsOff)
	}
}

// match hands the matcher an object, whose metadata at the time of the backup was old.
func (s *Session) match(ctx context.Context, r *restoring, settings *settings, object owners.Object, old metav1.Object, handsOff string) {
	item := owners.Item{Object: object, OldNamespace: old.GetNamespace(), OldUID: old.GetUID(), HandsOff: handsOff}
	references, leftAlone, err := s.referencesToPutBack(ctx, settings, item, old)
	switch {
	case err != nil:
		s.addFailure(r, owners.Note(object, err.Error()))
	case leftAlone != "":
		s.Log.Info(owners.Note(object, leftAlone))
	default:
		item.References = references
	}
	links := s.relinking.matcher.Add(item)
	r.op.Links = append(r.op.Links, links...)
	if len(item.References) == 0 || slices.ContainsFunc(links, func(link owners.Link) bool { return link.Child == object }) {
		return
	}
	for _, ref := range item.References {
		if s.excludesKindOf(settings, ref) {
			s.Log.Warn(owners.Note(object, owners.NotInRestore(ref.OwnerReference)))
			return
		}
	}
	s.Log.Infof("%s waits for its owner", object)
	s.relinking.waited = true
}

// referencesToPutBack returns all of an object's references, or why it gets none.
func (s *Session) referencesToPutBack(ctx context.Context, settings *settings, child owners.Item, old metav1.Object) (_ []owners.Reference, leftAlone string, _ error) {
	if len(old.GetOwnerReferences()) == 0 {
		return nil, "", nil
	}
	if child.HandsOff != "" {
		return nil, child.HandsOff, nil
	}
	if overrides.IgnoresOwners(old.GetAnnotations()) {
		return nil, keys.IgnoreFields + " lists its ownerReferences, or does not parse", nil
	}
	childKind, err := s.spell(settings, child.APIVersion, child.Kind)
	if err != nil {
		return nil, "", err
	}
	var references []owners.Reference
	for _, ref := range old.GetOwnerReferences() {
		ownerKind, err := s.spell(settings, ref.APIVersion, ref.Kind)
		if err != nil {
			return nil, "", err
		}
		if reason := s.Config.Owners.WhyLeftAlone(childKind, ownerKind); reason != "" {
			return nil, reason, nil
		}
		references = append(references, owners.Reference{OwnerReference: ref, AskedFor: s.Config.Owners.AsksFor(ownerKind)})
	}
	if s.wasThereBefore(ctx, child.Object) {
		return nil, "this restore did not make it, and leaves the owners that it has", nil
	}
	return references, "", nil
}

func (s *Session) spell(settings *settings, apiVersion, kind string) (owners.Kind, error) {
	spelt := owners.Kind{GroupKind: owners.GroupKind(apiVersion, kind)}
	if !s.Config.Owners.NamesKinds() {
		return spelt, nil
	}
	var err error
	spelt.Spellings, err = settings.scope.Spellings(spelt.GroupKind)
	return spelt, err
}

// wasThereBefore spares a restore over live objects its operations. It is false in doubt, as Progress looks again.
func (s *Session) wasThereBefore(ctx context.Context, child owners.Object) bool {
	if child.Unlabelled || child.UID != "" {
		return false // Holdfast has just made it.
	}
	live, _ := owners.Find(ctx, s.relinking.client, child)
	if live == nil {
		return false
	}
	restores, err := s.relinking.restores()
	return err == nil && !restores.Made(child, live)
}

// excludesKindOf reports whether the restore's filters leave out an owner's kind, or the cluster lacks it although
// Velero restores CRDs first. It is false in doubt.
func (s *Session) excludesKindOf(settings *settings, ref owners.Reference) bool {
	kind := owners.GroupKind(ref.APIVersion, ref.Kind)
	excluded, _ := s.relinking.excluded.Get(kind, func() (bool, error) {
		mapping, err := s.Client.RESTMapper().RESTMapping(kind)
		if err != nil {
			return meta.IsNoMatchError(err), nil
		}
		return !settings.filter.IncludesResource(mapping.Resource.GroupResource()), nil
	})
	return excluded
}

// askForRollCall takes the first operation, in case no item follows, and the first that has nothing else to wait for.
// Only that one is sure to end while this process lives, so that Velero keeps what it says.
func (l *relinking) askForRollCall(op *operation) {
	alone := op.id() == ""
	if l.waited && !l.rollCallSure && (alone || !l.rollCallAsked) {
		op.RollCall, l.rollCallAsked, l.rollCallSure = l.process, true, alone
	}
}

// dropOwnersOfClaimTemplates is for Kubernetes' StatefulSets, and for their likes in other groups.
func (s *Session) dropOwnersOfClaimTemplates(ctx context.Context, r *restoring) {
	if r.kind.Kind != "StatefulSet" || s.Config.Owners.Off {
		return
	}
	dropped := owners.DropFromClaimTemplates(r.item, func(ref metav1.OwnerReference) bool {
		// One that cannot be read counts as gone: a claim without an owner loses nothing.
		live, _ := owners.Find(ctx, s.Client, owners.Object{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: r.op.Namespace, Name: ref.Name})
		return live != nil && live.UID == ref.UID && live.DeletionTimestamp == nil
	})
	for _, ref := range dropped {
		s.Log.Warnf("%s loses the reference to %s %s in its volumeClaimTemplates: with the old UID, each new PVC would be deleted at once", r.title(), ref.Kind, ref.Name)
	}
}
