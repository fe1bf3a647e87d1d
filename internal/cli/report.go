package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/holdfast-dev/holdfast/internal/report"
	"github.com/holdfast-dev/holdfast/internal/version"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

func (a *app) report() *cobra.Command {
	var options report.Options
	var title string
	command := &cobra.Command{
		Use:   "report [NS...]",
		Short: "Report on each namespace's protection, for an auditor",
		Long: "Report on each namespace's protection, its recovery points and its last drills, with the worst first.\n" +
			"With --output html it is one page, which needs no network and prints well. Nothing is changed.\n" +
			"The exit code is 0 whatever the report says.",
		Example:           "  holdfast report -o html > report.html\n  holdfast report shop bank",
		ValidArgsFunction: a.completeNamespaces,
		RunE: func(command *cobra.Command, args []string) error {
			if flag := a.namespaceFlag(); flag != "" {
				args = append(args, flag)
			}
			for _, name := range args {
				if err := checkNamespaceName(name); err != nil {
					return err
				}
			}
			if options.MaxBackups < 1 {
				return errNoMaxBackups
			}
			c, err := a.connect()
			if err != nil {
				return err
			}
			options.Namespaces, options.Now, options.Progress = args, a.clock.Now().UTC(), a.say
			made, err := report.Gather(command.Context(), c, options)
			if err != nil {
				return err
			}
			made.Title, made.Version = title, version.Get().Version
			if a.output == outputHTML {
				return made.WriteHTML(a.Out)
			}
			return show(a, made, reportText{made})
		},
	}
	flags := command.Flags()
	flags.BoolP("all-namespaces", "A", true, "Report on all namespaces; this is the default")
	flags.StringVar(&title, "title", "", "The page's heading, such as the cluster's name")
	durationVar(flags, &options.MaxAge, "max-age", 0, "How old the newest backup of a namespace without "+keys.MaxAge+" may be, such as 26h")
	flags.IntVar(&options.MaxBackups, "max-backups", 40, "Look in at most this many of a namespace's newest backups")
	addVeleroNamespaceFlag(command, &options.VeleroNamespace)
	addDownloadFlags(command, &options.Download)
	return command
}

type reportText struct{ *report.Report }

func (r reportText) String() string {
	rows := &table{header: []string{"NAMESPACE", "PROTECTION", "PVCS", "WHOLE BACKUP", "AGE", "LAST DRILL", "RECOVERY", "MAIN CONCERN"}, empty: "No namespaces."}
	for _, namespace := range r.Namespaces {
		var drill, recovery, concern string
		if last := namespace.LastDrill(); last != nil {
			drill = string(last.Outcome) + " " + ageAt(last.Ended, r.Made) + " ago"
			if last.RecoverySeconds > 0 {
				recovery = report.FormatSeconds(last.RecoverySeconds)
			}
		}
		if len(namespace.Concerns) > 0 {
			concern = namespace.Concerns[0].Message
		}
		rows.add(namespace.Name, string(namespace.Grade), strconv.Itoa(namespace.Claims.Count), namespace.WholeBackup, ageAt(namespace.WholeBackupTaken, r.Made), drill, recovery, concern)
	}
	return rows.String() + paragraph(r.Warnings)
}
