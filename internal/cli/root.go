// Package cli adapts Holdfast to the command line. It has no policy.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

// The exit codes.
const (
	exitFine      = 0
	exitFailed    = 1
	exitCannotRun = 2
)

// workers bounds the calls that one command has in flight.
const workers = 16

// failedError is what a command found wrong, as opposed to what kept it from running.
type failedError struct{ error }

func failed(format string, args ...any) error { return failedError{fmt.Errorf(format, args...)} }

// exitCode is that of a user's own command, which has said for itself what went wrong.
type exitCode int

func (c exitCode) Error() string { return fmt.Sprintf("exit code %d", int(c)) }

// app is what all commands share.
type app struct {
	genericiooptions.IOStreams
	connection *genericclioptions.ConfigFlags
	output     outputFormat
	// underKubectl says that the program was started as `kubectl holdfast`.
	underKubectl bool

	// Tests replace these.
	clock      clock.PassiveClock
	restConfig func() (*rest.Config, error)
	newClient  func(*rest.Config) (client.WithWatch, error)
}

func newApp(streams genericiooptions.IOStreams) *app {
	connection := genericclioptions.NewConfigFlags(true)
	return &app{
		IOStreams: streams, connection: connection, output: outputTable,
		clock: clock.RealClock{}, restConfig: connection.ToRESTConfig, newClient: kube.NewClient,
	}
}

// Run runs the command in a command line such as os.Args, and returns its exit code.
func Run(ctx context.Context, commandLine []string, streams genericiooptions.IOStreams) int {
	return newApp(streams).runAs(ctx, commandLine[0], commandLine[1:])
}

// Commands returns the tree of commands and flags, to be inspected and not run.
func Commands() *cobra.Command { return newRoot(newApp(genericiooptions.IOStreams{})) }

func (a *app) run(ctx context.Context, args []string) int {
	root := newRoot(a)
	if a.underKubectl {
		wordHelpForKubectl(root)
	}
	root.SetArgs(args)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return exitFine
	}
	if code, own := errors.AsType[exitCode](err); own {
		return int(code)
	}
	_, _ = fmt.Fprintln(a.ErrOut, "holdfast:", printable(err.Error(), "\n"))
	if errors.As(err, new(failedError)) {
		return exitFailed
	}
	return exitCannotRun
}

func newRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "holdfast",
		Short: "Make a deleted Kubernetes namespace come back whole",
		Long: `Make a deleted Kubernetes namespace come back whole.

  Before anything happens               holdfast protect NS --for 7d                 makes its volumes outlive a deletion
  A namespace or a PVC was deleted      holdfast recover NS                          shows a plan, asks, and brings it back
  The data is corrupt                   holdfast rollback NS --from-backup NAME      swaps earlier bytes in; --undo swaps them out
  One file is needed                    holdfast open NS PVC --from-backup NAME      gives a shell on a read-only copy
  What is there to go back to?          holdfast points NS                           lists the trash, backups and snapshots
  What would a deletion cost?           holdfast check NS                            says so for each PVC

The exit code is 0 if all is well, 1 if something is lost, at risk or stuck, and 2 if the command could not run.`,
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			if a.output == outputJUnit && command.Name() != "drill" {
				return errors.New("only a drill has --output junit")
			}
			if a.output == outputHTML && command.Name() != "report" {
				return errors.New("only a report has --output html")
			}
			return nil
		},
	}
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	a.connection.AddFlags(root.PersistentFlags())
	requestTimeout := root.PersistentFlags().Lookup("request-timeout")
	requestTimeout.Value = requestTimeoutFlag{requestTimeout.Value}
	root.PersistentFlags().VarP(&a.output, "output", "o", "Output format: table or json, junit for a drill, or html for a report")
	_ = root.RegisterFlagCompletionFunc("output", cobra.FixedCompletions([]string{"table", "json"}, cobra.ShellCompDirectiveNoFileComp))
	_ = root.RegisterFlagCompletionFunc("namespace", a.completeNamespaces)
	addCommands(root, "Protecting", a.protect(), a.probe(), a.drill(), a.trash(), a.claims(), a.controller(), a.uninstall())
	addCommands(root, "Recovering", a.recover(), a.rollback(), a.open(), a.finalizers(),
		group("snapshots", "List the snapshots in storage, bring them back, or free them", a.snapshotsList(), a.snapshotsRebind(), a.snapshotsRelease()))
	addCommands(root, "Inspecting", a.check(), a.points(), a.report(), group("describe", "Show what a backup can restore", a.describeBackup()), a.version())
	return root
}

// addCommands lists commands in the help under what the user is doing.
func addCommands(root *cobra.Command, doing string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: doing, Title: doing + ":"})
	for _, command := range commands {
		command.GroupID = doing
	}
	root.AddCommand(commands...)
}

// group refuses an unknown subcommand, where cobra would show help and exit 0.
func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error { return command.Help() }}
	command.AddCommand(commands...)
	var examples []string
	for _, member := range commands {
		first, _, _ := strings.Cut(member.Example, "\n")
		examples = append(examples, first)
	}
	command.Example = strings.Join(examples, "\n")
	return command
}

// connect returns a client that reads live.
func (a *app) connect() (client.WithWatch, error) {
	ctrllog.SetLogger(logr.Discard())
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	return a.newClient(config)
}

func (a *app) discovery() (*discovery.DiscoveryClient, error) {
	config, err := a.restConfig()
	if err != nil {
		return nil, err
	}
	return discovery.NewDiscoveryClientForConfig(config)
}

// namespaceFlag returns --namespace, or "" if it was not given. The kubeconfig's namespace does not narrow a command.
func (a *app) namespaceFlag() string { return *a.connection.Namespace }

func addVeleroNamespaceFlag(command *cobra.Command, namespace *string) {
	initial := os.Getenv("VELERO_NAMESPACE")
	if initial == "" {
		initial = "velero"
	}
	command.Flags().StringVar(namespace, "velero-namespace", initial, "Velero's namespace; the default is $VELERO_NAMESPACE if that is set")
}
