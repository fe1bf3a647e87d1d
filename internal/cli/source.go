package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/holdfast-dev/holdfast/internal/recovery/rollback"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// sourceFlags choose the bytes of rollback and open.
type sourceFlags struct {
	*app
	roller rollback.Roller
	from   rollback.From
	before string
}

func (s *sourceFlags) addTo(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&s.from.Backup, "from-backup", "", "Take this backup's bytes")
	flags.StringVar(&s.from.Schedule, "from-schedule", "", "Take this schedule's newest backup that has the data")
	flags.StringVar(&s.before, "before", "", "Take the newest backup with bytes from before this time: 2026-04-12T09:30Z, with its zone, or 2h for two hours ago")
	flags.StringSliceVar(&s.from.Snapshots, "from-snapshot", nil, "Take this VolumeSnapshot of the namespace, one for each PVC, or this VolumeGroupSnapshot")
	flags.IntVar(&s.roller.MaxBackups, "max-backups", 20, "Look in at most this many backups")
	addVeleroNamespaceFlag(command, &s.roller.VeleroNamespace)
	addDownloadFlags(command, &s.roller.Download)
	command.ValidArgsFunction = s.completeNamespaceAndClaims
	_ = command.RegisterFlagCompletionFunc("from-backup", s.completeBackupsOfNamespace(&s.roller.VeleroNamespace))
	_ = command.RegisterFlagCompletionFunc("from-schedule", s.completeSchedules(&s.roller.VeleroNamespace))
	_ = command.RegisterFlagCompletionFunc("from-snapshot", s.completeSnapshots)
}

func (s *sourceFlags) read(command *cobra.Command) error {
	if err := refuseEmpty(command, "from-backup", "from-schedule", "from-snapshot", "before"); err != nil {
		return err
	}
	if s.before != "" {
		var err error
		if s.from.Before, err = rollback.ParseMoment(s.before, s.clock.Now()); err != nil {
			return fmt.Errorf("--before: %w", err)
		}
	}
	switch {
	case s.roller.MaxBackups < 1:
		return errNoMaxBackups
	case s.roller.Timeout <= 0:
		return errNoTimeout
	}
	return errors.Join(checkNames("backup", strings.Fields(s.from.Backup)...), checkNames("schedule", strings.Fields(s.from.Schedule)...), checkNames("VolumeSnapshot", s.from.Snapshots...))
}

// refuseEmpty is for a shell variable that was not set. With --as "$NAME", a copy would turn into a rollback.
func refuseEmpty(command *cobra.Command, names ...string) error {
	for _, name := range names {
		flag := command.Flags().Lookup(name)
		if flag.Changed && strings.Trim(flag.Value.String(), "[] ") == "" {
			return fmt.Errorf("--%s is empty", name)
		}
	}
	return nil
}

func (s *sourceFlags) connectRoller() error {
	c, err := s.connectWithRetries()
	s.roller.Client, s.roller.Ledger, s.roller.Say = c, holds.NewLedger(c, workers), s.sayInTurn()
	return err
}
