package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/internal/recovery/swap"
	"github.com/holdfast-dev/holdfast/internal/trash"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

// Recoverer brings namespaces back. Only a person's command may use it, as it reserves volumes.
type Recoverer struct {
	points.Options
	Client client.WithWatch
	Ledger *holds.Ledger
	// KeepReplaced is the least time for which a volume that a recovery replaces stays in the trash.
	KeepReplaced time.Duration
	// Timeout bounds each step. With one for all, slow storage could leave no time for a swap that has stopped the application.
	Timeout time.Duration
	// Say hears of each step, from any goroutine.
	Say func(format string, args ...any)
}

// Prepare makes the plan, and changes nothing.
func (r *Recoverer) Prepare(ctx context.Context, request Request) (*Plan, error) {
	library, err := points.Open(ctx, r.Client, r.Options)
	if err != nil {
		return nil, err
	}
	if library.VolumesDenied {
		return nil, errors.New("this account may not list PersistentVolumes, so it cannot see the trash. Use one that may")
	}
	s := situation{Request: request, volumes: library.Volumes}
	s.facts, err = library.Gather(ctx, request.Namespace, request.Target, request.Wish)
	if err != nil && request.FromBackup == "" && len(library.Backups) > 0 && r.MaxBackups > 0 {
		return nil, fmt.Errorf("%w\nIf Velero or its bucket is down, --max-backups=0 brings back what the trash has", err)
	}
	if err != nil {
		return nil, err
	}
	if s.chosen, err = points.Choose(s.facts, request.Wish); err != nil {
		return nil, err
	}
	s.earlier = readProgress(s.facts.Target, request.Namespace)
	if s.earlier != nil && s.earlier.Objects != "" && len(request.Claims) == 0 {
		// That backup may be older than those that the choice needed. If it has gone, the choice stands.
		if wider, err := library.Gather(ctx, request.Namespace, request.Target, points.Wish{FromBackup: s.earlier.Objects}); err == nil {
			s.facts.Backups = union(s.facts.Backups, wider.Backups)
		}
	}
	var pods corev1.PodList
	if err := r.Client.List(ctx, &pods, client.InNamespace(request.Target)); err != nil {
		return nil, fmt.Errorf("listing the pods of namespace %s: %w", request.Target, err)
	}
	s.pods = pods.Items
	if err := r.readEarlierRestores(ctx, &s); err != nil {
		return nil, err
	}
	if err := r.readApplications(ctx, &s); err != nil {
		return nil, err
	}
	plan := makePlan(s)
	if err := r.allowForVelero(ctx, plan, s); err != nil {
		return nil, err
	}
	return plan, r.warnOfDyingSource(ctx, plan)
}

func (r *Recoverer) readEarlierRestores(ctx context.Context, s *situation) error {
	earlier, err := r.earlierRestores(ctx, s.Target)
	if len(earlier) == 0 {
		return err
	}
	s.restores = map[string]string{}
	for _, restore := range earlier {
		s.restores[restore.Name] = restore.Spec.BackupName
	}
	s.files, err = r.readFileRestores(ctx)
	return err
}

func union(known, more []*points.Backup) []*points.Backup {
	for _, backup := range more {
		if backupNamed(known, backup.Name) == nil {
			known = append(known, backup)
		}
	}
	return known
}

// warnOfDyingSource is for a recovery into another namespace, which does not wait for the old one to go.
func (r *Recoverer) warnOfDyingSource(ctx context.Context, p *Plan) error {
	if p.Namespace == p.Target {
		return nil
	}
	source, err := kube.Find[corev1.Namespace](ctx, r.Client, "", p.Namespace)
	if source != nil && source.DeletionTimestamp != nil {
		p.warnf("Namespace %s is still Terminating. A PVC that is still in it keeps its volume, whose newer bytes this plan cannot use. See: holdfast finalizers %[1]s", p.Namespace)
	}
	return err
}

// CarryOut notes what became of each claim in the plan's Report, also if it returns an error. Its Result is then Unfinished.
func (r *Recoverer) CarryOut(ctx context.Context, p *Plan) error {
	if p.Result != Planned {
		return fmt.Errorf("a plan whose result is %s cannot be carried out", p.Result)
	}
	p.Result = Unfinished
	defer p.noteSwaps()
	swapper := swap.Swapper{Client: r.Client, Ledger: r.Ledger, Namespace: p.Target, Window: r.KeepReplaced, Say: r.Say}
	for _, step := range []func(context.Context) error{
		func(ctx context.Context) error { return r.openNamespace(ctx, p) },
		func(ctx context.Context) error { return r.stage(ctx, p) },
		func(ctx context.Context) error { return swapper.Provision(ctx, p.swaps()) },
		func(ctx context.Context) error { return swapper.Run(ctx, p.swaps()) },
		func(ctx context.Context) error { return r.restoreAll(ctx, p, swapper) },
		func(ctx context.Context) error { return r.rebind(ctx, p) },
		func(ctx context.Context) error { return r.verify(ctx, p) },
		func(ctx context.Context) error { return r.protectVolumes(ctx, p) },
		func(ctx context.Context) error { return r.removePolicies(ctx, p) },
		func(ctx context.Context) error { return r.RemoveStaging(ctx, p.Target) },
		func(ctx context.Context) error { return swapper.Forget(ctx, p.swaps()) },
		func(ctx context.Context) error { return r.closeNamespace(ctx, p) },
	} {
		if err := kube.Within(ctx, r.Timeout, step); err != nil {
			return err
		}
	}
	p.Result = Recovered
	if len(p.NotBack())+len(p.Problems) > 0 {
		p.Result = Incomplete
	}
	return nil
}

func (p *Plan) swaps() []*swap.Swap {
	var swaps []*swap.Swap
	for _, one := range p.jobs {
		if one.swap != nil {
			swaps = append(swaps, one.swap)
		}
	}
	return swaps
}

// noteSwaps reports what the swaps did, which is more than was planned if something made blank claims meanwhile.
func (p *Plan) noteSwaps() {
	for _, one := range p.jobs {
		if one.swap == nil {
			continue
		}
		one.Trashed, one.Pods = one.swap.Trashed, podNames(one.swap.Stopped)
		if len(one.Trashed) > 0 {
			one.Action = Replace
		}
	}
}

// restoreAll runs the plan's Restores. If GitOps is faster than one of them, its blank claim is swapped, and that
// Restore runs again without the claim, so that what it reports is still true.
func (r *Recoverer) restoreAll(ctx context.Context, p *Plan, swapper swap.Swapper) error {
	for _, restore := range p.restores() {
		for {
			failures, err := r.restore(ctx, p, restore)
			if err != nil {
				return err
			}
			overtaken, err := r.overtaken(ctx, p, restore)
			if err != nil {
				return err
			}
			if len(overtaken) == 0 {
				p.Problems = append(p.Problems, failures...)
				break
			}
			if err := r.stage(ctx, p); err != nil {
				return err
			}
			if err := swapper.Run(ctx, overtaken); err != nil {
				return err
			}
			if !slices.Contains(p.restores(), restore) {
				break
			}
		}
	}
	return nil
}

// overtaken gives a swap to each of a Restore's claims whose name something else took first.
func (r *Recoverer) overtaken(ctx context.Context, p *Plan, restore restorePlan) ([]*swap.Swap, error) {
	var swaps []*swap.Swap
	for _, one := range p.jobsOf(restore) {
		live, err := kube.Find[corev1.PersistentVolumeClaim](ctx, r.Client, p.Target, one.Name)
		if err != nil {
			return nil, err
		}
		storage := one.source.Archived.Cover().Storage
		if live == nil || madeBy(live, p.Restores) || storage != nil && snapshots.RestoredFrom(live, *storage) {
			continue
		}
		r.Say("Something made PVC %s before the Restore did.", one.Name)
		one.swap = one.newSwap(p.Target)
		if one.swap != nil {
			swaps = append(swaps, one.swap)
		}
	}
	return swaps, nil
}

// protectVolumes brings the target's volumes in line with its settings, without waiting for the controller.
// A volume that was marked only for its move gets its own reclaim policy back.
func (r *Recoverer) protectVolumes(ctx context.Context, p *Plan) error {
	protection, err := r.trash().Protect(ctx, p.Target, trash.Settings{})
	for _, volume := range protection.Volumes {
		if volume.Err != nil && volume.Claim.Status.Phase == corev1.ClaimBound {
			p.Problems = append(p.Problems, fmt.Sprintf("The volume of PVC %s may not be protected: %v. Run holdfast protect %s again", volume.Claim.Name, volume.Err, p.Target))
		}
	}
	return errors.Join(err, ctx.Err())
}

// rebind brings back the users' snapshots that storage kept, and that no backup has.
func (r *Recoverer) rebind(ctx context.Context, p *Plan) error {
	if len(p.dangling) == 0 {
		return nil
	}
	r.Say("Bringing back %d VolumeSnapshot(s) that storage kept.", len(p.dangling))
	// The context has the person's timeout.
	const forever = 365 * 24 * time.Hour
	rescue := snapshots.Rescue{Client: r.Client, Ledger: r.Ledger, From: p.Namespace, To: p.Target, Timeout: forever}
	if err := errors.Join(rescue.CarryOut(ctx, p.dangling), ctx.Err()); err != nil {
		return err
	}
	for _, snapshot := range p.dangling {
		if snapshot.Error != "" {
			p.Problems = append(p.Problems, fmt.Sprintf("VolumeSnapshot %s/%s did not come back: %s", p.Target, snapshot.Name, snapshot.Error))
		}
	}
	return nil
}
