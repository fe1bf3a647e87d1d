package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-dev/holdfast/pkg/holds"
)

func (a *app) snapshotsList() *cobra.Command {
	var veleroNamespace string
	var by sumBy
	command := &cobra.Command{
		Use:     "list",
		Example: "  holdfast snapshots list\n  holdfast snapshots list --sum-by backup\n  holdfast snapshots list -n shop -o json",
		Short:   "List each snapshot in storage that the cluster knows, and what needs it",
		Long:    "List each snapshot in storage that the cluster knows, and what needs it.\nIt covers all namespaces, deleted ones too, unless --namespace is given.\nSizes are nominal: those that the driver reports for a restore, and not what storage uses or bills.",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			c, err := a.connect()
			if err != nil {
				return err
			}
			standings, err := holds.NewLedger(c, workers).SurveyWithGroups(command.Context(), nil)
			if err != nil {
				return err
			}
			backups, err := holds.ListBackupsTrusting(command.Context(), c, veleroNamespace)
			if err != nil {
				return err
			}
			var items []holds.Item
			for _, standing := range standings {
				if standing.In(a.namespaceFlag()) {
					items = append(items, standing.Item(backups))
				}
			}
			slices.SortStableFunc(items, func(a, b holds.Item) int {
				return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), a.Created.Compare(b.Created))
			})
			// A group's members are listed too, so the sums leave it out.
			listing := newSnapshotListing(slices.DeleteFunc(slices.Clone(items), func(item holds.Item) bool { return item.IsGroup }), by)
			listing.Groups = slices.DeleteFunc(slices.Clone(items), func(item holds.Item) bool { return !item.IsGroup })
			if by != "" {
				return show(a, listing, withTotals{sumsTable(listing.Sums, by), listing})
			}
			rows := &table{header: []string{"NAMESPACE", "NAME", "SIZE", "AGE", "POLICY", "HANDLE", "STATE"}, empty: "No snapshots."}
			for _, item := range items {
				rows.add(item.Namespace, itemName(item), size(item.Bytes), age(item.Created), string(item.Policy), item.ID, itemState(item))
			}
			return show(a, listing, withTotals{rows, listing})
		},
	}
	command.Flags().BoolP("all-namespaces", "A", true, "List all namespaces; this is the default")
	command.Flags().Var(&by, "sum-by", "Sum the snapshots by namespace or by backup")
	_ = command.RegisterFlagCompletionFunc("sum-by", cobra.FixedCompletions([]string{string(byNamespace), string(byBackup)}, cobra.ShellCompDirectiveNoFileComp))
	addVeleroNamespaceFlag(command, &veleroNamespace)
	return command
}

func itemName(item holds.Item) string {
	switch {
	case item.IsGroup:
		return "group/" + item.Name
	case item.OfClaim:
		return "claim/" + item.Name
	}
	return item.Name
}

func itemState(item holds.Item) string {
	var parts, present, missing []string
	if len(item.BoundTo) > 0 {
		parts = append(parts, "bound")
	}
	for _, hold := range item.Holds {
		if hold.Missing {
			missing = append(missing, hold.Backup)
		} else {
			present = append(present, hold.Backup)
		}
	}
	if len(present) > 0 {
		parts = append(parts, "held by "+strings.Join(present, ", "))
	}
	if len(missing) > 0 {
		parts = append(parts, "held by missing backup "+strings.Join(missing, ", "))
	}
	state := cmp.Or(strings.Join(parts, "; "), string(item.State))
	if item.Group != "" {
		state += "; in group " + item.Group
	}
	return state
}
