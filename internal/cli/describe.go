package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

type backupDescription struct {
	Name     string               `json:"name"`
	Phase    velerov1.BackupPhase `json:"phase"`
	HoldID   string               `json:"holdId"`
	Warnings []string             `json:"warnings"`
	list[archive.Entry]
}

func addDownloadFlags(command *cobra.Command, options *archive.Options) {
	durationVar(command.Flags(), &options.Timeout, "download-timeout", time.Minute, "How long the download of one backup may take")
	command.Flags().StringVar(&options.CACert, "bucket-cacert", "", "A certificate bundle for the bucket")
	command.Flags().BoolVar(&options.Insecure, "bucket-insecure-skip-tls-verify", false, "Do not check the bucket's certificate")
}

func (a *app) describeBackup() *cobra.Command {
	var veleroNamespace string
	var download archive.Options
	command := &cobra.Command{
		Use:               "backup NAME",
		Example:           "  holdfast describe backup nightly-0412",
		Short:             "Show what covers each claim and snapshot of a backup, and whether it is still held",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: a.completeBackups(&veleroNamespace),
		RunE: func(command *cobra.Command, args []string) error {
			c, err := a.connect()
			if err != nil {
				return err
			}
			// As with the velero command, --namespace is where the Backup is.
			if a.namespaceFlag() != "" {
				veleroNamespace = a.namespaceFlag()
			}
			description, err := describeBackup(command.Context(), c, veleroNamespace, args[0], download)
			if err != nil {
				return err
			}
			if err := show(a, description, description); err != nil {
				return err
			}
			if len(description.Warnings) > 0 || slices.ContainsFunc(description.Items, archive.Entry.Lost) {
				return failed("backup %s cannot bring everything back", description.Name)
			}
			return nil
		},
	}
	addVeleroNamespaceFlag(command, &veleroNamespace)
	addDownloadFlags(command, &download)
	return command
}

func describeBackup(ctx context.Context, c client.Client, namespace, name string, download archive.Options) (*backupDescription, error) {
	backup, err := archive.FindRestorable(ctx, c, namespace, name)
	if err != nil {
		return nil, err
	}
	contents, err := archive.Fetch(ctx, c, backup, download)
	if err != nil {
		return nil, err
	}
	standings, err := holds.NewLedger(c, workers).Survey(ctx, nil)
	if err != nil {
		return nil, err
	}
	cluster, err := kube.ClusterID(ctx, c)
	description := &backupDescription{
		Name: name, Phase: backup.Status.Phase, HoldID: records.HoldID(backup), Warnings: contents.Warnings(backup),
		list: newList(contents.Entries(backup, standings, cluster)),
	}
	return description, err
}

func (d *backupDescription) String() string {
	text := fmt.Sprintf("Backup %s: %s\n", d.Name, d.Phase)
	for _, warning := range d.Warnings {
		text += "Warning: " + printable(warning, "") + "\n"
	}
	rows := &table{header: []string{"NAMESPACE", "KIND", "NAME", "COVERED BY", "HANDLE", "HELD", "NOTE"}, empty: "It has no claims and no snapshots."}
	for _, entry := range d.Items {
		rows.add(entry.Namespace, entry.Kind, entry.Name, string(entry.Cover), entry.Handle, heldWord(entry), entry.Note())
	}
	return text + "\n" + rows.String()
}

func heldWord(entry archive.Entry) string {
	switch {
	case entry.Handle == "":
		return ""
	case entry.Held:
		return "yes"
	case entry.Foreign:
		return "in another cluster"
	}
	return "no"
}
