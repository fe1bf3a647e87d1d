package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/uninstall"
)

// leaseWait is five times as long as a controller or a drill takes to renew its Lease.
const leaseWait = 10 * time.Second

func (a *app) uninstall() *cobra.Command {
	uninstaller := uninstall.Uninstaller{Workers: workers, LeaseWait: leaseWait}
	var agreed consent
	command := &cobra.Command{
		Use:     "uninstall",
		Example: "  holdfast uninstall --dry-run\n  holdfast uninstall",
		Short:   "Remove Holdfast's labels, annotations, Leases and drill results from the cluster",
		Long: "Remove what Holdfast wrote while it ran: its labels and annotations, its Leases, and the results of its drills.\n" +
			"It shows its plan and asks. It destroys no volume and no snapshot. It changes nothing, and names the next step, while\n" +
			"the controller runs, a backup holds a snapshot, or the trash protects a volume.\n" +
			"Remove the controller with Helm or kubectl before this, and the plugin with velero plugin remove after it.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if a.namespaceFlag() != "" {
				return errors.New("uninstall covers the whole cluster. To name Velero's namespace, pass --velero-namespace")
			}
			if uninstaller.Client, err = a.connect(); err != nil {
				return err
			}
			server, err := a.discovery()
			if err != nil {
				return err
			}
			if uninstaller.API, err = kube.Discover(server); err != nil {
				return err
			}
			return a.runUninstall(command.Context(), uninstaller, agreed)
		},
	}
	addVeleroNamespaceFlag(command, &uninstaller.VeleroNamespace)
	agreed.addFlags(command)
	return command
}

func (a *app) runUninstall(ctx context.Context, uninstaller uninstall.Uninstaller, agreed consent) error {
	plan, err := uninstaller.Plan(ctx)
	if err != nil {
		return err
	}
	if uninstall.Blocked(plan) {
		return errors.Join(show(a, change[uninstall.Item]{agreed.dryRun, newList(plan)}, obstacles(plan)), failedError{uninstall.ErrBlocked})
	}
	var problems []error
	if !agreed.dryRun && slices.ContainsFunc(plan, uninstall.Item.Changes) {
		if err := a.ask(ctx, agreed, uninstallTable(plan), "Remove these?"); err != nil {
			return err
		}
		problems = append(problems, uninstaller.CarryOut(ctx, plan), requireNothingLeft(ctx, uninstaller))
	}
	if silent := slices.Sorted(maps.Keys(uninstaller.API.Silent)); len(silent) > 0 {
		problems = append(problems, failed("the objects of %s were not looked at, as the API does not answer", strings.Join(silent, ", ")))
	}
	return errors.Join(append(problems, show(a, change[uninstall.Item]{agreed.dryRun, newList(plan)}, uninstallTable(plan)))...)
}

// requireNothingLeft looks again, since a controller without a Lease, a backup or GitOps can put marks back.
func requireNothingLeft(ctx context.Context, uninstaller uninstall.Uninstaller) error {
	left, err := uninstaller.Plan(ctx)
	if err != nil {
		return err
	}
	left = slices.DeleteFunc(left, func(item uninstall.Item) bool { return item.Action == uninstall.Keep })
	if len(left) == 0 {
		return nil
	}
	return failed("not all is removed. If a mark has come back, stop what writes it, and run this again:\n%s", strings.TrimSpace(uninstallTable(left).String()))
}

// obstacles is a blocked plan for people. Thousands of snapshots may be in the way for one reason, so it names a few for each.
type obstacles []uninstall.Item

func (plan obstacles) String() string {
	const mostNamed = 5
	byReason := map[string][]string{}
	for _, item := range plan {
		if item.Action == uninstall.Block {
			byReason[item.Reason] = append(byReason[item.Reason], "  "+item.Kind+" "+path.Join(item.Namespace, item.Name))
		}
	}
	var lines []string
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		objects := byReason[reason]
		if len(objects) > mostNamed {
			objects = append(objects[:mostNamed], fmt.Sprintf("  and %d more, which --output json lists", len(objects)-mostNamed))
		}
		lines = append(append(lines, "In the way, as "+reason), objects...)
	}
	return paragraph(lines)
}

func uninstallTable(items []uninstall.Item) *table {
	rows := &table{header: []string{"KIND", "NAMESPACE", "NAME", "WHAT"}, empty: "The cluster has no mark and no Lease of Holdfast's."}
	for _, item := range items {
		rows.add(item.Kind, item.Namespace, item.Name, uninstallWords(item))
	}
	return rows
}

func uninstallWords(item uninstall.Item) string {
	marks := strings.Join(item.Marks, ", ")
	switch {
	case item.Error != "":
		return stateWithNote(writeFailed, item.Error)
	case item.Action == uninstall.Block:
		return stateWithNote("in the way", item.Reason)
	case item.Action == uninstall.Keep:
		return stateWithNote("stays as it is", item.Reason)
	case item.Action == uninstall.Delete && item.Done:
		return "deleted"
	case item.Action == uninstall.Delete:
		return stateWithNote("to be deleted", item.Reason)
	case item.Done:
		return stateWithNote(fmt.Sprint("removed ", marks), item.Reason)
	}
	return stateWithNote(fmt.Sprint("remove ", marks), item.Reason)
}
