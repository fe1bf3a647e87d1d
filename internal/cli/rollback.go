package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-dev/holdfast/internal/recovery/rollback"
)

// rollbackCommand is the flags of holdfast rollback.
type rollbackCommand struct {
	sourceFlags
	request rollback.Request
	agreed  consent
}

func (a *app) rollback() *cobra.Command {
	r := &rollbackCommand{sourceFlags: sourceFlags{app: a}}
	command := &cobra.Command{
		Use:   "rollback NS [PVC...]",
		Short: "Give live PVCs the bytes of a backup, and keep their present volumes in the trash",
		Long: "Give live PVCs the bytes of a backup, under their own names. Without names it takes all that the backup has, and a PVC brings\n" +
			"the others of its pod, StatefulSet, group or custom resource along. The new volumes are made while the application runs, and then its pods restart.\n" +
			"The replaced volumes go to the trash, and --undo swaps them back. It shows its plan and asks first. GitOps can keep running.\n" +
			"If it is interrupted, run it again.",
		Example: "  holdfast rollback shop --from-backup nightly-0412\n" +
			"  holdfast rollback shop data-db-0 --from-schedule nightly --before 2026-04-12T09:30Z\n" +
			"  holdfast rollback shop --undo\n" +
			"  holdfast rollback shop uploads --from-snapshot before-upgrade --as uploads-old",
		RunE: r.run,
	}
	r.addTo(command)
	flags := command.Flags()
	flags.BoolVar(&r.request.Undo, "undo", false, "Swap back the volumes that the last rollback or recovery replaced")
	flags.StringSliceVar(&r.request.Volumes, "from-volume", nil, "Take this PersistentVolume out of the trash; name one for each PVC")
	flags.StringVar(&r.request.As, "as", "", "Make a new PVC of this name beside the original, and touch nothing else")
	flags.BoolVar(&r.request.Only, "only", false, "Do not bring the other PVCs of a pod, StatefulSet, group or custom resource along")
	durationVar(flags, &r.roller.KeepReplaced, "keep-replaced", 7*24*time.Hour, "Keep a replaced volume in the trash for at least this long")
	durationVar(flags, &r.roller.Timeout, "timeout", 30*time.Minute, "Wait this long for the new volumes, and as long again for the swap")
	r.agreed.addFlags(command)
	_ = command.RegisterFlagCompletionFunc("from-volume", a.completeTrash)
	return command
}

func (r *rollbackCommand) run(command *cobra.Command, args []string) error {
	ctx := command.Context()
	if err := r.readArguments(command, args); err != nil {
		return err
	}
	if err := r.connectRoller(); err != nil {
		return err
	}
	plan, err := r.roller.Prepare(ctx, r.request)
	if err != nil {
		return err
	}
	plan.DryRun = r.agreed.dryRun
	text := rollbackText{&plan.Report, r.request, r.roller.KeepReplaced, r.clock.Now()}
	if r.agreed.dryRun || plan.Result == rollback.Refused {
		if err := show(r.app, plan.Report, rollbackPlanText{text}); err != nil || plan.Result != rollback.Refused {
			return err
		}
		return failed("nothing was changed: the plan cannot be carried out. It says why")
	}
	if err := r.roller.SaveVolumes(ctx, plan); err != nil {
		return err
	}
	if err := r.ask(ctx, r.agreed, rollbackPlanText{text}, "Go ahead?"); err != nil {
		return err
	}
	stopped := r.roller.CarryOut(reportingWaits(ctx, r.roller.Say), plan)
	if stopped != nil && r.output == outputJSON {
		plan.Problems = append(plan.Problems, stopped.Error())
	}
	if err := show(r.app, plan.Report, rollbackResultText{text}); err != nil {
		return err
	}
	switch plan.Result {
	case rollback.Failed:
		return failed("%w\nNo PVC was swapped, and no pod was stopped", stopped)
	case rollback.Unfinished:
		return fmt.Errorf("%w\nThe swap is unfinished, and the application may be down until it ends. Run the same command again", stopped)
	}
	return stopped
}

func (r *rollbackCommand) readArguments(command *cobra.Command, args []string) error {
	var err error
	if r.request.Namespace, r.request.Claims, err = r.namespaceAndClaims(args); err != nil {
		return err
	}
	if err := errors.Join(r.read(command), refuseEmpty(command, "as", "from-volume"), checkNames("PersistentVolume", r.request.Volumes...)); err != nil {
		return err
	}
	if r.request.As != "" {
		if err := checkNames("PVC", r.request.As); err != nil {
			return err
		}
	}
	if r.roller.KeepReplaced <= 0 {
		return errNoKeepReplaced
	}
	r.request.From = r.from
	return r.request.Check()
}
