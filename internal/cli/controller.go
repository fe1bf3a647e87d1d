package cli

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/bombsimon/logrusr/v3"
	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-dev/holdfast/internal/controller"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

const (
	// debugVerbosity is the -v from which the controller logs at debug level.
	debugVerbosity = 4
	// gcPercent trades CPU for memory. The heap is mostly cache, which Go's default would let double.
	gcPercent = 25
)

func (a *app) controller() *cobra.Command {
	var options controller.Options
	var selector string
	command := &cobra.Command{
		Use:     "controller",
		Example: "  holdfast controller\n  holdfast controller --trash=7d --delete-after=3d",
		Short:   "Run the controller, which cleans up after deleted backups and StatefulSets",
		Long: "Run the controller. It releases the snapshots that no backup needs any more, and deletes the PVCs of a deleted\n" +
			"StatefulSet after --delete-after, which is called retention. It protects new volumes, and empties the trash.\n" +
			"It takes kube-volume-cleaner's flags and klog's. --namespace limits retention, the trash and the metrics of namespaces.",
		// pflag would read -no-delete as -n o-delete.
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			flags := command.Flags()
			if err := flags.Parse(withTwoDashes(flags, args)); err != nil {
				return err
			}
			if help, _ := flags.GetBool("help"); help {
				return command.Help()
			}
			if flags.NArg() > 0 {
				return fmt.Errorf("controller takes no arguments, and got %q. Write a switch's value with =, as in --retention=false", flags.Arg(0))
			}
			options.Retention.Namespace = a.namespaceFlag()
			if err := completeOptions(&options, selector); err != nil {
				return err
			}
			config, err := a.restConfig()
			if err != nil {
				return err
			}
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(gcPercent)
			}
			return controller.Run(command.Context(), config, a.controllerLog(), options)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&options.RetentionOn, "retention", true, "Delete the PVCs of deleted StatefulSets; with false, no PVC is tracked or deleted")
	flags.StringVar(&options.Retention.Policy.ControllerID, "controller-id", "kube-volume-cleaner", "This controller's id; PVCs that carry another id are never touched")
	flags.StringVar(&selector, "label-selector", "kube-volume-cleaner.io/on-delete=cleanup-pvcs", "Track the PVCs of StatefulSets with these labels; empty means all")
	durationVar(flags, &options.Retention.Policy.Window, "delete-after", 24*time.Hour, "How long PVCs outlive their StatefulSet, such as 90m or 7d; 0s deletes at once")
	durationVar(flags, &options.Retention.ResyncInterval, "resync-interval", 30*time.Second, "How often PVCs are looked at when nothing changes, and the metrics of each namespace are renewed")
	durationVar(flags, &options.TrashWindow, "trash", 0, "How long volumes outlive their PVCs where no Namespace or StorageClass sets that, such as 7d; off unless given")
	flags.BoolVar(&options.Retention.NoDelete, "no-delete", false, "Report the PVCs and volumes that are due, and delete none")
	flags.StringVar(&options.MetricsAddress, "metrics-bind-address", "", "Serve Prometheus metrics here, such as :8086; off unless given")
	flags.StringVar(&options.ProbeAddress, "health-probe-bind-address", "", "Serve /healthz and /readyz here, such as :8087; off unless given")
	flags.BoolVar(&options.LeaderElect, "leader-elect", false, "Act only while holding a Lease, so that replicas take turns")
	flags.StringVar(&options.LeaseNamespace, "leader-election-namespace", "", "The Lease's namespace; the default is the pod's own")
	durationVar(flags, &options.Monitor.MaxAge, "max-age", 0, "For the metrics: how old the newest backup of a namespace without "+keys.MaxAge+" may be; any age unless given")
	flags.IntVar(&options.Monitor.MaxBackups, "max-backups", 50, "For the metrics: download at most this many of a namespace's newest backups")
	addVeleroNamespaceFlag(command, &options.Monitor.VeleroNamespace)
	addDownloadFlags(command, &options.Monitor.Download)
	// Nobody waits for these downloads, and a large backup that timed out would be tried for good.
	options.Monitor.Download.Timeout = 5 * time.Minute
	flags.Lookup("download-timeout").DefValue = options.Monitor.Download.Timeout.String()
	addKlogFlags(flags)
	return command
}

func completeOptions(options *controller.Options, selector string) (err error) {
	if options.Retention.Policy.Selector, err = labels.Parse(selector); err != nil {
		return fmt.Errorf("--label-selector %q: %w", selector, err)
	}
	switch {
	case options.Retention.Policy.ControllerID == "":
		return errors.New("--controller-id must not be empty")
	case options.Retention.ResyncInterval < time.Second:
		return errors.New("--resync-interval must be 1s or more")
	case options.Monitor.MaxBackups < 1:
		return errNoMaxBackups
	case checkNamespaceName(options.Monitor.VeleroNamespace) != nil:
		// An empty one would stand for all, and take in the Backups that tenants wrote.
		return fmt.Errorf("--velero-namespace %q is not the name of one namespace", options.Monitor.VeleroNamespace)
	case options.Retention.Namespace != "" && len(validation.IsDNS1123Label(options.Retention.Namespace)) > 0:
		return fmt.Errorf("--namespace %q is not the name of one namespace", options.Retention.Namespace)
	}
	return nil
}

func (a *app) controllerLog() *logrus.Logger {
	log := logrus.New()
	log.SetOutput(a.ErrOut)
	if klog.V(debugVerbosity).Enabled() {
		log.SetLevel(logrus.DebugLevel)
	}
	ctrllog.SetLogger(logrusr.New(log))
	klog.SetLogger(logrusr.New(log))
	return log
}

// addKlogFlags accepts all of klog's flags, and shows the one that has an effect.
func addKlogFlags(flags *pflag.FlagSet) {
	var klogFlags flag.FlagSet
	klog.InitFlags(&klogFlags)
	klogFlags.VisitAll(func(goFlag *flag.Flag) {
		converted := pflag.PFlagFromGoFlag(goFlag)
		converted.Hidden = goFlag.Name != "v"
		flags.AddFlag(converted)
	})
}

// withTwoDashes respells long flags that have one dash, as Go's flag package allows.
func withTwoDashes(flags *pflag.FlagSet, args []string) []string {
	args = slices.Clone(args)
	for i, arg := range args {
		name, _, _ := strings.Cut(arg, "=")
		if name, dashed := strings.CutPrefix(name, "-"); dashed && len(name) > 1 && flags.Lookup(name) != nil {
			args[i] = "-" + arg
		}
	}
	return args
}
