package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/recovery"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// recoverCommand is the flags of holdfast recover.
type recoverCommand struct {
	*app
	recoverer recovery.Recoverer
	request   recovery.Request
	agreed    consent
}

func (a *app) recover() *cobra.Command {
	r := &recoverCommand{app: a}
	command := &cobra.Command{
		Use:   "recover NS [PVC...]",
		Short: "Bring a deleted namespace back, or some of its PVCs, with the latest bytes that there are",
		Long: "Bring a deleted namespace back, or some of its PVCs. Each PVC gets its volume from the trash, or else the best backup's snapshot,\n" +
			"and the other objects come from that backup. A blank PVC that has taken a name is replaced, and its volume goes to the trash.\n" +
			"It shows its plan and asks first. GitOps can keep running. If it is interrupted, run it again.",
		Example:           "  holdfast recover shop\n  holdfast recover shop data-db-0 wal-db-0\n  holdfast recover shop --from-backup nightly-0412 --to-namespace shop-copy",
		ValidArgsFunction: a.completeNamespaceAndClaims,
		RunE:              func(command *cobra.Command, args []string) error { return r.run(command.Context(), args) },
	}
	flags := command.Flags()
	flags.StringVar(&r.request.Target, "to-namespace", "", "Bring it back into this namespace, which is made if it does not exist")
	flags.StringVar(&r.request.FromBackup, "from-backup", "", "Take this backup's bytes, and not the latest. A PVC that is in order gets them only if it is named")
	flags.BoolVar(&r.request.MixMoments, "mix-moments", false, "Let the PVCs of one pod, StatefulSet, group or custom resource have bytes from different times")
	flags.IntVar(&r.recoverer.MaxBackups, "max-backups", 20, "Look in at most this many of the namespace's backups; 0 is for when Velero is down")
	durationVar(flags, &r.recoverer.KeepReplaced, "keep-replaced", 7*24*time.Hour, "Keep a replaced volume in the trash for at least this long")
	durationVar(flags, &r.recoverer.Timeout, "timeout", 30*time.Minute, "Wait this long for each step, such as a Terminating namespace, new volumes or a Restore")
	r.agreed.addFlags(command)
	addVeleroNamespaceFlag(command, &r.recoverer.VeleroNamespace)
	addDownloadFlags(command, &r.recoverer.Download)
	_ = command.RegisterFlagCompletionFunc("from-backup", a.completeBackupsOfNamespace(&r.recoverer.VeleroNamespace))
	return command
}

func (r *recoverCommand) run(ctx context.Context, args []string) error {
	if err := r.readArguments(args); err != nil {
		return err
	}
	if err := r.connectRecoverer(); err != nil {
		return err
	}
	ctx = reportingWaits(ctx, r.recoverer.Say)
	// GitOps often makes the namespace between a plan and its first write. Who gets the data is then asked again.
	for attempt := 1; ; attempt++ {
		err := r.planAndCarryOut(ctx)
		if !errors.Is(err, recovery.ErrOutdated) || attempt == maxPlans {
			return err
		}
		r.say("Namespace %s has been made or deleted meanwhile. Planning again.", r.request.Target)
	}
}

const maxPlans = 3

func (r *recoverCommand) planAndCarryOut(ctx context.Context) error {
	if !r.agreed.dryRun {
		if err := kube.Within(ctx, r.recoverer.Timeout, r.awaitEarlierWork); err != nil {
			return err
		}
	}
	plan, err := r.recoverer.Prepare(ctx, r.request)
	if err != nil {
		return err
	}
	plan.DryRun = r.agreed.dryRun
	if r.agreed.dryRun || plan.Result != recovery.Planned {
		return cmp.Or(show(r.app, plan.Report, recoveryPlanText{&plan.Report, r.clock.Now()}), whatIsNotBack(&plan.Report))
	}
	if err := r.ask(ctx, r.agreed, recoveryPlanText{&plan.Report, r.clock.Now()}, "Go ahead?"); err != nil {
		return err
	}
	stopped := r.recoverer.CarryOut(ctx, plan)
	if errors.Is(stopped, recovery.ErrOutdated) {
		return stopped
	}
	if err := show(r.app, plan.Report, recoveryResultText{&plan.Report, r.clock.Now()}); err != nil {
		return err
	}
	if stopped != nil {
		return fmt.Errorf("%w\nThe recovery is unfinished. Run the same command again to go on with it", stopped)
	}
	return whatIsNotBack(&plan.Report)
}

func (r *recoverCommand) readArguments(args []string) error {
	var err error
	if r.request.Namespace, r.request.Claims, err = r.namespaceAndClaims(args); err != nil {
		return err
	}
	r.request.Target = cmp.Or(r.request.Target, r.request.Namespace)
	switch {
	case r.recoverer.MaxBackups < 0:
		return errors.New("--max-backups must not be negative")
	case r.recoverer.KeepReplaced <= 0:
		return errNoKeepReplaced
	case r.recoverer.Timeout <= 0:
		return errNoTimeout
	}
	return checkNamespaceName(r.request.Target)
}

func (r *recoverCommand) connectRecoverer() error {
	c, err := r.connectWithRetries()
	r.recoverer.Client, r.recoverer.Ledger, r.recoverer.Say = c, holds.NewLedger(c, workers), r.sayInTurn()
	// There may be two questions, and the first must not swallow the second's answer.
	r.In = bufio.NewReader(r.In)
	return err
}

func (r *recoverCommand) awaitEarlierWork(ctx context.Context) error {
	// The timeout applies to this wait, and again to provisioning, before any volume is reserved.
	if err := r.recoverer.SaveVolumes(ctx, r.request, 2*r.recoverer.Timeout); err != nil {
		return err
	}
	if err := r.awaitDeletion(ctx); err != nil {
		return err
	}
	return r.recoverer.AwaitEarlierRestores(ctx, r.request.Target)
}

// whatIsNotBack returns nil if a plan, or its result, lacks nothing.
func whatIsNotBack(report *recovery.Report) error {
	var names []string
	for _, claim := range report.NotBack() {
		names = append(names, claim.Name)
	}
	switch {
	case report.Result == recovery.Refused:
		return failed("the plan cannot be carried out. It says why")
	case len(names) > 0:
		return failed("%d PVC(s) of namespace %s cannot have their data back: %s", len(names), report.Namespace, strings.Join(names, ", "))
	case len(report.Problems) > 0:
		return failed("the recovery has %d problem(s). The report says which", len(report.Problems))
	}
	return nil
}
