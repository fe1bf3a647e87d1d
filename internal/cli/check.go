package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/holdfast-dev/holdfast/internal/check"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/pkg/keys"
	"github.com/holdfast-dev/holdfast/pkg/retention"
)

func (a *app) check() *cobra.Command {
	var which namespaceArgument
	var checker check.Checker
	var maxAge string
	command := &cobra.Command{
		Use:     "check NS",
		Example: "  holdfast check shop\n  holdfast check --all-namespaces --max-age 26h",
		Short:   "Say what would be lost if a namespace were deleted now",
		Long:    "Say what would be lost if a namespace were deleted now, and what would spoil its recovery.\nFor a namespace or a claim that is already gone, print the command that brings it back. Nothing is changed.",
		RunE: func(command *cobra.Command, args []string) error {
			ctx := command.Context()
			namespace, err := which.read(a, args)
			if err != nil {
				return err
			}
			if maxAge != "" {
				if checker.MaxAge, err = retention.ParseDuration(maxAge); err != nil {
					return fmt.Errorf("--max-age: %w", err)
				}
				// Zero would switch the limit off, where the person asked for the strictest one.
				checker.MaxAge = max(checker.MaxAge, time.Nanosecond)
			}
			if checker.MaxBackups < 1 {
				return errors.New("--max-backups must be at least 1")
			}
			if checker.Client, err = a.connect(); err != nil {
				return err
			}
			if checker.Scanner, err = a.scanner(ctx, checker.VeleroNamespace); err != nil {
				return err
			}
			if namespace == "" {
				checker.Progress = a.say
			}
			report, err := checker.Check(ctx, namespace)
			if err != nil {
				return err
			}
			if err := show(a, report, checkText{report}); err != nil || report.AllWell() {
				return err
			}
			return failed("%s", report.Summary())
		},
	}
	which.addTo(a, command)
	command.Flags().StringVar(&maxAge, "max-age", "", "Fail if an item's newest backup is older than this, such as 26h or 7d; the default is the namespace's "+keys.MaxAge)
	command.Flags().IntVar(&checker.MaxBackups, "max-backups", 20, "Look in at most this many of a namespace's newest backups")
	addVeleroNamespaceFlag(command, &checker.VeleroNamespace)
	addDownloadFlags(command, &checker.Download)
	return command
}

type checkText struct{ *check.Report }

func (r checkText) String() string {
	rows := &table{header: []string{"NAMESPACE", "KIND", "NAME", "STATUS", "BACKUP", "AGE", "HELD", "A DELETION LOSES", "NOTE"}, empty: "No claims and no snapshots."}
	for _, item := range r.Items {
		rows.add(item.Namespace, item.Kind, item.Name, statusWord(item), item.Backup, age(item.Taken), heldWord(item.Entry), costWords(item), item.Note())
	}
	lines := []string{""}
	for _, finding := range r.Findings {
		lines = append(lines, finding.Reason+": "+finding.Message)
	}
	for _, advice := range r.Advice {
		lines = append(lines, "Advice: "+advice.Message)
	}
	for _, note := range r.Notes {
		lines = append(lines, "Note: "+note)
	}
	return rows.String() + r.namespaces() + paragraph(append(lines, r.conclusion()...))
}

// namespaces is left out for a single one with claims, whose rows say as much.
func (r checkText) namespaces() string {
	if len(r.Namespaces) == 0 || len(r.Namespaces) == 1 && r.Namespaces[0].Claims > 0 {
		return ""
	}
	rows := &table{header: []string{"NAMESPACE", "PVCS", "NEWEST BACKUP", "AGE", "SCHEDULES"}}
	for _, namespace := range r.Namespaces {
		rows.add(namespace.Name, strconv.Itoa(namespace.Claims), namespace.Backup, age(namespace.Taken), someOf(namespace.Schedules))
	}
	return "\n" + rows.String()
}

func (r checkText) conclusion() []string {
	var lines []string
	add := func(heading string, commands []string) {
		for i, command := range commands {
			if i == 0 {
				lines = append(lines, heading)
			}
			lines = append(lines, "  "+command)
		}
	}
	add("To bring back what was deleted, run:", r.Recover)
	add("Or, step by step:", slices.DeleteFunc(slices.Clone(r.Commands), func(command string) bool { return slices.Contains(r.Recover, command) }))
	switch {
	case len(lines) > 0 || !r.AllWell():
		return lines
	case slices.ContainsFunc(r.Namespaces, func(namespace check.Namespace) bool { return namespace.Backup == "" }):
		return []string{"No PVC would lose more than its row says. A namespace without a backup would lose its objects."}
	case slices.ContainsFunc(r.Items, func(item check.Item) bool { return item.Cost != check.CostsNothing }):
		return []string{"Nothing would be lost but what was written since those backups."}
	}
	return []string{"No data would be lost."}
}

// statusWord does not call a claim lost that is still there.
func statusWord(item check.Item) string {
	switch {
	case item.Replacement:
		return "replacement"
	case item.Status == check.Lost && item.Cost != "":
		return "no-backup"
	}
	return string(item.Status)
}

func costWords(item check.Item) string {
	if item.Cost == check.CostsRecentWrites {
		return "writes since " + points.FormatTime(item.Taken)
	}
	return string(item.Cost)
}
