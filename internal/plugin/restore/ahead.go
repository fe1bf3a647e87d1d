package restore

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

const (
	// fewClaims are quicker to wait for one by one than the cluster's contents are to list.
	fewClaims = 3
	// trustedFor is well within the time after which a VolumeSnapshot whose claim has not come is removed.
	trustedFor = time.Minute
)

// lookahead makes the VolumeSnapshots of a namespace's next claims while Velero is busy with one. Velero offers claims
// one by one, and each would otherwise wait for the driver to confirm its snapshot.
//
// It guesses, from the contents that the backup holds. A claim takes what was made for it only if its own record
// says the same, and what no claim took is removed.
type lookahead struct {
	provisioned int
	// upcoming has the cuts that have not been started on, by their claims' archived namespace, in Velero's order.
	upcoming map[string][]*holds.Content
	// begun is by the claim's new namespace/name, and spare has those that their claims did not take.
	begun map[string]*earlyPair
	spare []*earlyPair
}

// earlyPair is a VolumeSnapshot and its content that were asked for before their claim's turn.
type earlyPair struct {
	holds.Pair
	began time.Time
	// tried and made can be read once done is closed.
	done        chan struct{}
	tried, made bool
}

// turnOf orders claims as Velero does, by the names of their files.
func turnOf(claim string) string { return claim + ".json" }

func claimOf(cut *holds.Content) string { return cut.Annotations[keys.Claim] }

// lookPast starts on the claims that follow one that is being provisioned.
func (s *Session) lookPast(ctx context.Context, current claimFacts) {
	s.ahead.provisioned++
	// One wrong guess suggests more. A modifier may rename claims.
	if s.ahead.provisioned <= fewClaims || len(s.ahead.spare) > 0 || s.restore.Spec.ResourceModifier != nil {
		return
	}
	origin := current.archived.Namespace
	upcoming, known := s.ahead.upcoming[origin]
	if !known {
		upcoming = s.findUpcoming(ctx, current)
	}
	upcoming = slices.DeleteFunc(upcoming, func(cut *holds.Content) bool { return turnOf(claimOf(cut)) <= turnOf(current.archived.Name) })
	for ; len(upcoming) > 0 && len(s.ahead.begun) < s.Config.Concurrency; upcoming = upcoming[1:] {
		s.begin(ctx, current, upcoming[0])
	}
	s.ahead.upcoming[origin] = upcoming
}

// findUpcoming returns none in doubt, and under a quota, where a guess could take the place that a claim needs.
func (s *Session) findUpcoming(ctx context.Context, current claimFacts) []*holds.Content {
	origin, target := current.archived.Namespace, current.planned.Namespace
	settings, _ := s.settings() // The claim's facts needed them.
	_, limited, err := snapshots.QuotaRoom(ctx, s.Client, target)
	if limited || err != nil {
		return nil
	}
	cuts, _ := s.Ledger.CutsIn(ctx, current.backup.ID, origin)
	cuts = slices.DeleteFunc(cuts, func(cut *holds.Content) bool {
		claim := &metav1.ObjectMeta{Namespace: origin, Name: claimOf(cut)}
		// Whoever can make claims in the target could read a snapshot that the restore was told to keep from it.
		isWanted := claim.Name != "" && settings.filter.SurelyIncludesClaim(origin, claim.Name) &&
			!lists(s.restore, keys.LeaveOutClaims, claim.Name) && !settings.scope.Exempts(ctx, kube.ClaimKind, claim, target)
		// A member's record has more than its content says.
		return !isWanted || holds.GroupOf(cut) != ""
	})
	slices.SortFunc(cuts, func(a, b *holds.Content) int { return strings.Compare(turnOf(claimOf(a)), turnOf(claimOf(b))) })
	// A backup whose plugin was killed may have cut a claim twice.
	return slices.CompactFunc(cuts, func(a, b *holds.Content) bool { return claimOf(a) == claimOf(b) })
}

// begin supposes that a claim's volume was like the current one's.
func (s *Session) begin(ctx context.Context, current claimFacts, cut *holds.Content) {
	early := &earlyPair{began: time.Now(), done: make(chan struct{})}
	early.Claim, early.Storage, early.Volume = claimOf(cut), holds.Describe(cut, current.record.Storage.Cluster), current.inheritance()
	early.Storage.Cut, early.Attempt = true, string(s.restore.UID)
	// Its own name leaves the usual one free, should the claim not take it.
	early.Snapshot.Namespace, early.Snapshot.Name = current.planned.Namespace, snapshots.WorkingName(early.Storage, string(s.restore.UID)+" ahead", early.Claim)
	s.ahead.begun[early.Snapshot.Namespace+"/"+early.Claim] = early
	go func() {
		defer close(early.done)
		live, err := kube.Find[corev1.PersistentVolumeClaim](ctx, s.Client, early.Snapshot.Namespace, early.Claim)
		early.tried = live == nil && err == nil
		// After an error, the claim's own turn tries again and reports.
		early.made = early.tried && s.makePair(ctx, current.backup, current.archived.Namespace, early.Pair) == nil
	}()
}

// takeEarly returns the pair that was made ahead for a claim, or nil.
func (s *Session) takeEarly(ctx context.Context, facts claimFacts) *earlyPair {
	early := s.ahead.begun[kube.Name(facts.planned)]
	if early == nil {
		return nil
	}
	delete(s.ahead.begun, kube.Name(facts.planned))
	<-early.done
	wanted := facts.pair(early.Snapshot.Name)
	wanted.Attempt = early.Attempt
	if early.made && time.Since(early.began) < trustedFor && s.Ledger.Adopt(ctx, early.Pair, wanted) == nil {
		return early
	}
	s.ahead.spare = append(s.ahead.spare, early)
	return nil
}

// dropUntaken is called once Velero has offered all items. If it fails, the controller or the next deletion of a backup does the same.
func (s *Session) dropUntaken(ctx context.Context) {
	handles := map[holds.Handle]bool{}
	for _, early := range slices.AppendSeq(s.ahead.spare, maps.Values(s.ahead.begun)) {
		<-early.done
		if !early.tried {
			continue
		}
		handles[handleOf(early.Storage)] = true
		snapshot, _ := kube.Find[holds.Snapshot](ctx, s.Client, early.Snapshot.Namespace, early.Snapshot.Name)
		if snapshot == nil {
			continue
		}
		if content, _ := snapshots.ContentOf(ctx, s.Client, snapshot); content != nil {
			// It then counts as spent, since no claim has it as its source.
			_ = s.Ledger.SawClaim(ctx, content)
		}
	}
	clear(s.ahead.begun)
	s.ahead.spare = nil
	if len(handles) > 0 {
		s.tidy(ctx, holds.Among(handles))
	}
}
