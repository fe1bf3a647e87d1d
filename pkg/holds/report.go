package holds

import (
	"fmt"

	"github.com/sirupsen/logrus"
)

// Trouble says why a handle that Settle returned is not at rest, or is nil if it is.
func (s Standing) Trouble() error {
	switch {
	case s.Err != nil:
		return s.Err
	case s.Verdict.Outcome == Blocked:
		return fmt.Errorf("snapshot %s is needed by nothing, but is still in storage: %s", s.Handle.ID, s.Verdict.Reason)
	case s.Verdict.Outcome == Destroyed && len(s.Verdict.Steps) == 0:
		return fmt.Errorf("driver %s has not finished deleting snapshot %s: see the Events of %s %s", s.Handle.Driver, s.Handle.ID, KindOf(s.Entries[0].Content), s.Entries[0].Name)
	}
	return nil
}

// LogSteps returns a SettleOptions.Report that logs each step with its reason.
func LogSteps(log logrus.FieldLogger) func(Standing, Step) {
	return func(standing Standing, step Step) {
		log.Infof("Snapshot %s: %s %s %s: %s", standing.Handle.ID, step.Action, KindOf(standing.Entries[0].Content), step.Content, standing.Verdict.Reason)
	}
}
