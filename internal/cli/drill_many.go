package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/pkg/drill"
	"github.com/holdfast-dev/holdfast/pkg/overrides"
)

func (d *drillCommand) runMany(command *cobra.Command, args []string) error {
	if len(args) > 0 || d.namespaceFlag() != "" {
		return errors.New("name one namespace, or pass -A or --selector, not both")
	}
	selector, err := labels.Parse(overrides.Clean(d.selector))
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	// A script's unset variable must not start a drill of the whole cluster.
	if selector.Empty() && !d.which.all {
		return errors.New("--selector is empty. To drill every namespace, pass -A")
	}
	c, err := d.connectForDrill()
	if err != nil {
		return err
	}
	began := d.clock.Now()
	var saying sync.Mutex
	summary, err := drill.RunMany(command.Context(), c, d.Options, drill.Selection{Selector: selector, Parallel: d.parallel, Progress: func(namespace, step string) {
		saying.Lock()
		defer saying.Unlock()
		d.say("%5.1fs  %s: %s", d.clock.Since(began).Seconds(), namespace, step)
	}})
	if err != nil {
		return err
	}
	return d.showDrills(summary)
}

func (a *app) showDrills(summary *drill.Summary) (err error) {
	if a.output == outputJUnit {
		err = a.printJUnit(summary.JUnit)
	} else {
		err = show(a, summary, drillsText{summary})
	}
	worst := drillsText{summary}.namespacesThat(summary.Result)
	switch {
	case err != nil || summary.Result == drill.Passed:
		return err
	case summary.Result == drill.Failed:
		return failed("%d of %d drills failed: %s", len(worst), len(summary.Drills), someOf(worst))
	}
	return fmt.Errorf("%d of %d drills could not finish: %s", len(worst), len(summary.Drills), someOf(worst))
}

type drillsText struct{ *drill.Summary }

func (s drillsText) namespacesThat(result drill.Result) []string {
	var names []string
	for _, report := range s.Drills {
		if report.Result == result {
			names = append(names, report.Namespace)
		}
	}
	return names
}

// String has the worst first.
func (s drillsText) String() string {
	rows := &table{header: []string{"NAMESPACE", "RESULT", "BACKUP", "AGE OF DATA", "RECOVERY TIME", "PVCS", "BYTES READ"}}
	var lines []string
	for _, result := range []drill.Result{drill.Failed, drill.Errored, drill.Passed} {
		for _, report := range s.Drills {
			if report.Result != result {
				continue
			}
			text := drillText{report}
			rows.add(text.cells()...)
			for _, line := range slices.Concat(text.problems(), text.checks(), report.Notes) {
				lines = append(lines, report.Namespace+": "+line)
			}
		}
	}
	skipped := map[string][]string{}
	for _, one := range s.Skipped {
		skipped[one.Cause] = append(skipped[one.Cause], one.Namespace)
	}
	for _, cause := range slices.Sorted(maps.Keys(skipped)) {
		lines = append(lines, "Skipped ("+cause+"): "+someOf(skipped[cause]))
	}
	lines = append(lines, fmt.Sprintf("Of %d drill(s) started at %s, %d passed, %d failed and %d could not finish.", len(s.Drills), points.FormatTime(s.Started),
		len(s.namespacesThat(drill.Passed)), len(s.namespacesThat(drill.Failed)), len(s.namespacesThat(drill.Errored))))
	return "\n" + rows.String() + "\n" + paragraph(lines)
}

func (r drillText) cells() []string {
	backup, read := strings.Join(append([]string{r.Backup}, r.OtherBackups...), ","), "no"
	var recovery, claims string
	if r.MechanismOnly {
		backup = "its own: mechanism only"
	}
	if r.RecoverySeconds > 0 {
		recovery, claims = seconds(r.RecoverySeconds), fmt.Sprint(r.Claims)
	}
	if r.BytesRead {
		read = "yes"
	}
	return []string{r.Namespace, verdictWords[r.Result], backup, r.dataAge(), recovery, claims, read}
}
