package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/pkg/drill"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
)

// drillCommand has the flags of a drill.
type drillCommand struct {
	*app
	drill.Options
	which    namespaceArgument
	selector string
	parallel int
}

func (a *app) drill() *cobra.Command {
	d := &drillCommand{app: a}
	command := &cobra.Command{
		Use:   "drill NS",
		Short: "Prove that a namespace can be recovered, on a scratch copy",
		Long: "Restore a backup of a namespace into a scratch namespace, verify it, delete it, restore and verify it again, and clean up.\n" +
			"The namespace itself is not changed, and no pod of the application starts.\n" +
			"Without a --from flag the drill takes a backup of its own, which proves the mechanism only.",
		Example: "  holdfast drill shop --from-latest --max-age 26h\n" +
			"  holdfast drill --all-namespaces --from-latest\n" +
			"  holdfast drill shop --from-latest --verify-pod db-0 --verify-command 'echo \"TABLE orders\" | postgres --single -c exit_on_error=on'",
		RunE: d.run,
	}
	d.which.addTo(a, command)
	flags := command.Flags()
	flags.StringVarP(&d.selector, "selector", "l", "", "Drill the namespaces with these labels, such as tier=gold")
	flags.IntVar(&d.parallel, "parallel", 3, "With -A or --selector, drill this many namespaces at a time")
	flags.BoolVar(&d.FromLatest, "from-latest", false, "Drill the backup that recover would use, and fail if there is none")
	flags.StringVar(&d.FromBackup, "from-backup", "", "Drill this backup, rather than take one")
	flags.StringVar(&d.FromSchedule, "from-schedule", "", "Drill the backup that a restore from this schedule would use")
	command.MarkFlagsMutuallyExclusive("from-latest", "from-backup", "from-schedule")
	_ = command.RegisterFlagCompletionFunc("from-backup", a.completeBackups(&d.VeleroNamespace))
	durationVar(flags, &d.MaxAge, "max-age", 0, "Fail if the backup is older than this, such as 26h or 7d")
	flags.Lookup("max-age").DefValue = ""
	flags.IntVar(&d.MaxBackups, "max-backups", drill.DefaultMaxBackups, "Look in at most this many of a namespace's backups")
	flags.StringVar(&d.VerifyImage, "verify-image", "", "Run this image on each restored PVC, which is at /data, or /dev/data in block mode")
	flags.StringVar(&d.VerifyCommand, "verify-command", "", "Run this with sh -c in that image; $HOLDFAST_CLAIM names the PVC")
	flags.StringVar(&d.VerifyPod, "verify-pod", "", "Run the command on all PVCs of this pod together, with its image, paths and user; a name, or a glob such as 'db-*'")
	flags.BoolVar(&d.KeepResult, "keep-result", true, fmt.Sprintf("Keep the result in the cluster, with the namespace's last %d", drill.KeptResults))
	durationVar(flags, &d.Timeout, "timeout", time.Hour, "Give up on a namespace and clean up after this long")
	durationVar(flags, &d.StuckAfter, "stuck-after", 30*time.Second, "Fail when an operator's finalizer has blocked the scratch namespace's deletion this long")
	addVeleroNamespaceFlag(command, &d.VeleroNamespace)
	addDownloadFlags(command, &d.Download)
	// A --verify-pod without a name takes the next flag for one, whose value then looks like a second namespace.
	atMostOne := command.Args
	command.Args = func(command *cobra.Command, args []string) error {
		return cmp.Or(d.checkVerifyPod(command), atMostOne(command, args))
	}
	return command
}

func (d *drillCommand) checkVerifyPod(command *cobra.Command) error {
	d.VerifyPod = overrides.Clean(d.VerifyPod)
	for _, kind := range []string{"pod/", "pods/"} {
		d.VerifyPod = strings.TrimPrefix(d.VerifyPod, kind)
	}
	_, err := path.Match(d.VerifyPod, "")
	if err != nil || strings.HasPrefix(d.VerifyPod, "-") || d.VerifyPod == "" && command.Flags().Changed("verify-pod") {
		return fmt.Errorf("--verify-pod takes a pod's name, or a glob such as 'db-*' or '*', and got %q", d.VerifyPod)
	}
	return nil
}

func (d *drillCommand) checkFlags(command *cobra.Command) error {
	limitsAge := command.Flags().Changed("max-age")
	if limitsAge {
		// Zero would switch the limit off, where the person asked for the strictest one.
		d.MaxAge = max(d.MaxAge, time.Nanosecond)
	}
	switch {
	case d.VerifyCommand != "" && d.VerifyImage == "" && d.VerifyPod == "":
		return errors.New("--verify-command needs --verify-image or --verify-pod")
	case d.VerifyPod != "" && strings.TrimSpace(d.VerifyCommand) == "" && d.VerifyImage == "":
		return errors.New("--verify-pod needs --verify-command: the pod's own command would never end")
	case limitsAge && !d.FromLatest && d.FromBackup == "" && d.FromSchedule == "":
		return errors.New("--max-age needs --from-latest, --from-schedule or --from-backup: the drill's own backup is always new")
	case d.Timeout <= 0 || d.StuckAfter <= 0:
		return errors.New("--timeout and --stuck-after must be above zero")
	case d.MaxBackups < 1:
		return errNoMaxBackups
	case d.parallel < 1:
		return errors.New("--parallel must be at least 1")
	}
	return nil
}

func (d *drillCommand) run(command *cobra.Command, args []string) (err error) {
	if err := d.checkFlags(command); err != nil {
		return err
	}
	if d.which.all || command.Flags().Changed("selector") {
		return d.runMany(command, args)
	}
	if d.Namespace, err = d.oneNamespace(args); err != nil {
		return err
	}
	c, err := d.connectForDrill()
	if err != nil {
		return err
	}
	began := d.clock.Now()
	d.Progress = func(step string) { d.say("%5.1fs  %s", d.clock.Since(began).Seconds(), step) }
	return d.showDrill(drill.Run(command.Context(), c, d.Options))
}

func (d *drillCommand) connectForDrill() (client.WithWatch, error) {
	c, err := d.connect()
	if err != nil || d.FromBackup == "" && d.FromSchedule == "" {
		return c, err
	}
	d.Discovery, err = d.discovery()
	return c, err
}

func (a *app) showDrill(report *drill.Report) (err error) {
	if a.output == outputJUnit {
		err = a.printJUnit(report.JUnit)
	} else {
		err = show(a, report, drillText{report})
	}
	switch step := report.DecidingStep(); {
	case err != nil || step == nil:
		return err
	case step.Result == drill.Failed:
		return failed("the drill failed: %s", step.Problems[0])
	default:
		return fmt.Errorf("the drill could not finish: %s", step.Problems[0])
	}
}

func (a *app) printJUnit(encode func() ([]byte, error)) error {
	text, err := encode()
	if err != nil {
		return err
	}
	_, err = a.Out.Write(text)
	return err
}

type drillText struct{ *drill.Report }

func seconds(count float64) string {
	took := time.Duration(count * float64(time.Second))
	if took > time.Minute {
		return took.Round(time.Second).String()
	}
	return fmt.Sprintf("%.1fs", count)
}

var verdictWords = map[drill.Result]string{drill.Passed: "passed", drill.Failed: "FAILED", drill.Errored: "could not finish"}

func (r drillText) String() string {
	steps := &table{header: []string{"STEP", "RESULT", "TIME"}}
	for _, step := range r.Steps {
		steps.add(step.Name, string(step.Result), seconds(step.Seconds))
	}
	verdict := "The drill of " + r.Namespace + " " + verdictWords[r.Result]
	if r.MechanismOnly && r.Result == drill.Passed {
		verdict += ", for the mechanism only"
	}
	return "\n" + steps.String() + "\n" + paragraph(slices.Concat(r.problems(), r.figures(), r.checks(), r.Notes, []string{verdict + "."}))
}

func (r drillText) problems() []string {
	var lines []string
	for _, step := range r.Steps {
		for _, problem := range step.Problems {
			lines = append(lines, step.Name+": "+problem)
		}
	}
	return lines
}

func (r drillText) anyCheckRan() bool {
	return slices.ContainsFunc(r.Checks, func(check drill.Check) bool { return check.Result != "" })
}

func (r drillText) checks() []string {
	if !r.anyCheckRan() {
		return nil
	}
	return r.CheckLines()
}

// dataAge does not give that of the drill's own backup, which would read as what a recovery loses.
func (r drillText) dataAge() string {
	switch {
	case r.MechanismOnly && r.NewestBackup != nil:
		return seconds(r.NewestBackup.AgeSeconds) + " in the newest real backup, which was not drilled"
	case r.MechanismOnly:
		return "no real backup was found"
	case r.DataAgeSeconds == 0:
		return ""
	}
	return seconds(r.DataAgeSeconds)
}

func (r drillText) figures() []string {
	if r.RecoverySeconds == 0 {
		return nil
	}
	read := "no: pass --verify-pod or --verify-image to read them"
	if r.BytesRead {
		read = "yes"
	} else if r.anyCheckRan() {
		read = "not all"
	}
	var leftOut []string
	for _, name := range slices.Sorted(maps.Keys(r.LeftOut)) {
		leftOut = append(leftOut, fmt.Sprintf("%s (%d)", name, r.LeftOut[name]))
	}
	return []string{
		fmt.Sprintf("Verified:       %d claim(s) and %d snapshot(s)%s from backup %s", r.Claims, r.Snapshots, groupWords(r.Groups), strings.Join(append([]string{r.Backup}, r.OtherBackups...), " and ")),
		"Started:        " + points.FormatTime(r.Started),
		"Recovery time:  " + seconds(r.RecoverySeconds),
		"Age of data:    " + r.dataAge(),
		"Bytes read:     " + read,
		"Left out:       " + cmp.Or(strings.Join(leftOut, ", "), "nothing"),
	}
}

func groupWords(count int) string {
	if count == 0 {
		return ""
	}
	return fmt.Sprintf(", with %d group(s),", count)
}
