package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/holdfast-dev/holdfast/internal/groups"
	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// giveNodesEvery is how soon a claim gets a node again. The provisioner takes it off when storage has no room, and counts on the scheduler.
const giveNodesEvery = 5 * time.Second

// expectation is one claim or VolumeSnapshot that must come back.
type expectation struct {
	// title names it as people know it, in its own namespace.
	title string
	judge func(context.Context, snapshots.Inspector) (snapshots.Verdict, error)
}

// verify checks each claim and snapshot against the backup's records, and then runs the user's own check.
func (d *drill) verify(ctx context.Context) error {
	// The user's command runs only once every claim is known to have a volume of the drill's own.
	if err := d.awaitData(ctx); err != nil {
		return err
	}
	return d.runChecks(ctx)
}

// awaitData waits until everything has come back or is lost. An error that may pass is waited out, up to the drill's timeout.
func (d *drill) awaitData(ctx context.Context) error {
	inspector := snapshots.Inspector{Client: d.client, Since: time.Now()}
	pending := d.expectations()
	var lost losses
	var gaveNodes time.Time
	err := kube.Until(ctx, func() (string, error) {
		if time.Since(gaveNodes) > giveNodesEvery {
			if err := d.giveNodes(ctx, records.CoverHoldfast, records.CoverVeleroCSI); err != nil {
				return waitOutServerTrouble(err)
			}
			gaveNodes = time.Now()
		}
		verdicts, err := judgeAll(ctx, inspector, pending)
		if err != nil {
			return waitOutServerTrouble(err)
		}
		round := sortVerdicts(pending, verdicts)
		pending, lost = round.pending, append(lost, round.lost...)
		return round.waitingFor, nil
	})
	return cmp.Or(lost.orNil(), err)
}

// waitOutServerTrouble turns a failed call into something to wait for, unless it would fail again.
func waitOutServerTrouble(err error) (waitingFor string, _ error) {
	if kube.ServerTrouble(err) || apierrors.IsConflict(err) {
		return "the API server: " + err.Error(), nil
	}
	return "", err
}

func judgeAll(ctx context.Context, inspector snapshots.Inspector, expected []expectation) ([]snapshots.Verdict, error) {
	verdicts := make([]snapshots.Verdict, len(expected))
	errs := kube.Each(workers, len(expected), func(i int) (err error) {
		verdicts[i], err = expected[i].judge(ctx, inspector)
		return err
	})
	return verdicts, cmp.Or(errs...)
}

// round is what one look at the pending expectations has shown.
type round struct {
	pending []expectation
	lost    losses
	// waitingFor names one that is pending, and by preference one that storage reports an error for.
	waitingFor string
}

// sortVerdicts takes an unverified claim as pending: the drill gives it a node.
func sortVerdicts(expected []expectation, verdicts []snapshots.Verdict) round {
	var sorted round
	for i, verdict := range verdicts {
		message := expected[i].title + ": " + verdict.Cause
		switch verdict.State {
		case snapshots.StateRestored:
		case snapshots.StateFailed:
			sorted.lost = append(sorted.lost, message)
		default:
			sorted.pending = append(sorted.pending, expected[i])
			if sorted.waitingFor == "" || verdict.State == snapshots.StateErring {
				sorted.waitingFor = message
			}
		}
	}
	return sorted
}

// withStorageError adds, to the error of a wait that ran out of time, what a restore that began at since was waiting out.
func (d *drill) withStorageError(ctx context.Context, waitErr error, since time.Time) error {
	if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return waitErr
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	expected := d.expectations()
	verdicts, _ := judgeAll(ctx, snapshots.Inspector{Client: d.client, Since: since}, expected)
	i := slices.IndexFunc(verdicts, func(verdict snapshots.Verdict) bool { return verdict.State == snapshots.StateErring })
	if i < 0 {
		return waitErr
	}
	return fmt.Errorf("%w, at %s: %s", waitErr, expected[i].title, verdicts[i].Cause)
}

func (d *drill) expectations() []expectation {
	var expected []expectation
	for _, claim := range d.claims {
		expected = append(expected, d.expectClaim(claim))
	}
	for _, snapshot := range d.snapshots {
		expected = append(expected, d.expectSnapshot(snapshot))
	}
	return expected
}

func (d *drill) expectClaim(archived archive.Claim) expectation {
	record := archived.Cover()
	origin := snapshots.Origin{Storage: record.Storage, DataMover: record.Cover == records.CoverDataMover}
	return expectation{"claim " + kube.Name(archived), func(ctx context.Context, inspector snapshots.Inspector) (snapshots.Verdict, error) {
		facts, err := inspector.Claim(ctx, d.name(), archived.Name, origin)
		return snapshots.JudgeClaim(facts, time.Now()), err
	}}
}

func (d *drill) expectSnapshot(recorded archive.Snapshot) expectation {
	return expectation{"VolumeSnapshot " + d.Namespace + "/" + recorded.Name, func(ctx context.Context, inspector snapshots.Inspector) (snapshots.Verdict, error) {
		snapshot, err := kube.Find[holds.Snapshot](ctx, d.client, d.name(), recorded.Name)
		if err != nil {
			return snapshots.Verdict{}, err
		}
		facts, err := inspector.Snapshot(ctx, snapshot)
		switch {
		case snapshot == nil:
			return snapshots.Verdict{State: snapshots.StateFailed, Cause: "it did not come back. Is the plugin installed?"}, err
		case facts.Content != nil && holds.HandleOf(facts.Content).ID != recorded.Storage.Handle:
			return snapshots.Verdict{State: snapshots.StateFailed, Cause: "it came back, but not on snapshot " + recorded.Storage.Handle}, err
		case recorded.MemberOf != nil && groups.OwnerOf(snapshot) == nil:
			return snapshots.Verdict{State: snapshots.StateFailed, Cause: "it came back without its VolumeGroupSnapshot " + recorded.MemberOf.Name + ". Upgrade the plugin"}, err
		}
		return snapshots.JudgeSnapshot(facts, time.Now()), err
	}}
}
