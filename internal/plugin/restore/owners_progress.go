package restore

import (
	"context"
	"fmt"

	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/owners"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// checkOwners carries out an operation's links. It returns those that are refused or must be tried again, and a note
// for each child that stays ownerless, which fails nothing.
func (s *Session) checkOwners(ctx context.Context, op operation) (found []finding, notes []string) {
	found, notes = s.relink(ctx, op.Links)
	switch {
	case op.RollCall == s.relinking.process:
		notes = append(notes, s.takeRollCall()...)
	// Velero first asks while the Restore is InProgress, and from the process that saw its items. Later polls come from others.
	case op.RollCall != "" && s.restore.Status.Phase == velerov1.RestorePhaseInProgress:
		const failure = "Holdfast's plugin was restarted while restored objects waited for their owners, so some may have none. " +
			`Check each that the restore's log names with "waits for its owner", or delete what was restored and restore again`
		s.Log.Error(failure)
		found = append(found, finding{Verdict: snapshots.Verdict{State: snapshots.StateFailed}, failure: failure})
	}
	return found, notes
}

func (s *Session) takeRollCall() []string {
	if s.relinking.rollCall == nil {
		s.relinking.rollCall = s.relinking.matcher.Ownerless()
		for _, note := range s.relinking.rollCall {
			s.Log.Warn(note)
		}
	}
	return s.relinking.rollCall
}

func (s *Session) relink(ctx context.Context, links []owners.Link) (found []finding, notes []string) {
	if len(links) == 0 {
		return nil, nil
	}
	restores, restoresErr := s.relinking.restores()
	relinker := &owners.Relinker{Client: s.relinking.client, Restores: restores}
	ownerless := make([]string, len(links))
	errs := kube.Each(s.Config.Concurrency, len(links), func(i int) (err error) {
		if restoresErr != nil {
			return restoresErr
		}
		ownerless[i], err = relinker.Relink(ctx, links[i])
		return err
	})
	for i, link := range links {
		switch {
		case errs[i] != nil:
			found = append(found, relinkFinding(link, errs[i]))
		case ownerless[i] != "":
			note := owners.Note(link.Child, ownerless[i])
			s.Log.Warn(note)
			notes = append(notes, note)
		default:
			s.Log.Infof("%s belongs to %s again", link.Child, link.OwnerNames())
		}
	}
	return found, notes
}

func relinkFinding(link owners.Link, err error) finding {
	verdict := snapshots.Verdict{State: snapshots.StateErring, Cause: err.Error()}
	if owners.Refused(err) {
		verdict.State = snapshots.StateFailed
	}
	failure := fmt.Sprintf("%s was restored, but did not get its owner %s back: %v. Add the reference by hand, or list the kind under %s in Holdfast's ConfigMap",
		link.Child, link.OwnerNames(), err, owners.ExceptKey)
	return finding{verdict, link.Child.String(), failure}
}
