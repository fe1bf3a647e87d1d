package drill

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-dev/holdfast/internal/drillresults"
)

// Result is how a drill, or one of its steps, ended.
type Result string

// The results.
const (
	Passed Result = "passed"
	// Failed means that something was, or would be, lost.
	Failed Result = "failed"
	// Errored means that the drill could not run to its end, and proves nothing.
	Errored Result = "error"
)

// Reason is why a drill failed, for scripts. Other failures have none.
type Reason string

// The reasons.
const (
	NoBackup     = Reason(drillresults.NoBackup)
	BackupTooOld = Reason(drillresults.BackupTooOld)
	// ClaimsMissing means that the namespace has a claim with data that the backup lacks.
	ClaimsMissing = Reason(drillresults.ClaimsMissing)
	// CheckFailed is the user's own check.
	CheckFailed = Reason(drillresults.CheckFailed)
)

// Report is what a drill found.
type Report struct {
	Namespace string `json:"namespace"`
	// Backup has the oldest of the data. OtherBackups are those from which a recovery would take the rest.
	Backup       string    `json:"backup"`
	BackupTaken  time.Time `json:"backupTaken,omitzero"`
	OtherBackups []string  `json:"otherBackups,omitempty"`
	Result       Result    `json:"result"`
	Reason       Reason    `json:"reason,omitempty"`
	Started      time.Time `json:"started"`
	Ended        time.Time `json:"ended"`
	// MechanismOnly says that the drill took a backup of its own. NewestBackup is then the newest real one, if one was found.
	MechanismOnly bool        `json:"mechanismOnly"`
	NewestBackup  *RealBackup `json:"newestBackup,omitempty"`
	Steps         []Step      `json:"steps"`
	// RecoverySeconds runs from the start of the first restore until its data is verified. It is 0 if that never happened.
	RecoverySeconds float64 `json:"recoverySeconds"`
	// DataAgeSeconds is how old the backup was when that restore began.
	DataAgeSeconds float64 `json:"dataAgeSeconds"`
	Claims         int     `json:"claims"`
	Snapshots      int     `json:"snapshots"`
	// Groups counts the group snapshots that those claims and snapshots are members of.
	Groups int `json:"groups,omitempty"`
	// BytesRead says that the user's own check read every claim.
	BytesRead bool `json:"bytesRead"`
	// Checks has one entry for each claim that was to be restored.
	Checks []Check `json:"checks"`
	// LeftOut has the number of objects of each resource that the backup has and the drill did not restore.
	LeftOut map[string]int `json:"leftOut"`
	Notes   []string       `json:"notes"`
}

// RealBackup is a backup that no drill took.
type RealBackup struct {
	Name       string    `json:"name"`
	Taken      time.Time `json:"taken"`
	AgeSeconds float64   `json:"ageSeconds"`
}

// Check says what was run on one claim. Without a Result nothing was, and its bytes were not read.
type Check struct {
	Claim  string `json:"claim"`
	Backup string `json:"backup"`
	// Pod is the pod whose claims, paths and user the check had.
	Pod   string `json:"pod,omitempty"`
	Image string `json:"image,omitempty"`
	// Command is "" for the image's entrypoint.
	Command string   `json:"command,omitempty"`
	Paths   []string `json:"paths,omitempty"`
	// User is UID or UID:GID, or "" for the image's own.
	User   string `json:"user,omitempty"`
	Result Result `json:"result,omitempty"`
	// Output has the last lines of a check that failed.
	Output []string `json:"output,omitempty"`
}

// Step is one part of a drill.
type Step struct {
	Name    string  `json:"name"`
	Result  Result  `json:"result"`
	Seconds float64 `json:"seconds"`
	// Problems each name an object and a cause.
	Problems []string `json:"problems"`
}

// losses are what a step found to be lost, as opposed to an error that kept it from finding out.
type losses []string

func (l losses) Error() string { return strings.Join(l, "; ") }

func (l *losses) add(format string, args ...any) { *l = append(*l, fmt.Sprintf(format, args...)) }

func (l losses) orNil() error {
	if len(l) == 0 {
		return nil
	}
	return l
}

func resultOf(err error) Result {
	switch {
	case err == nil:
		return Passed
	case errors.As(err, new(losses)):
		return Failed
	}
	return Errored
}

// worse lets a loss decide, whatever else went wrong.
func worse(a, b Result) Result {
	if b == Failed || a == Passed {
		return b
	}
	return a
}

// record notes a step's end.
func (r *Report) record(name string, took time.Duration, err error) {
	step := Step{Name: name, Result: resultOf(err), Seconds: took.Seconds(), Problems: []string{}}
	if lost, isLoss := errors.AsType[losses](err); isLoss {
		step.Problems = lost
	} else if err != nil {
		step.Problems = strings.Split(err.Error(), "\n")
	}
	r.Steps = append(r.Steps, step)
	r.Result = worse(r.Result, step.Result)
}

// DecidingStep returns the first step that ended as the drill did, or nil if the drill passed.
func (r *Report) DecidingStep() *Step {
	for i, step := range r.Steps {
		if step.Result == r.Result && r.Result != Passed {
			return &r.Steps[i]
		}
	}
	return nil
}

// String says in one line what was run.
func (c Check) String() string {
	if c.Result == "" {
		return "claim " + c.Claim + ": nothing was run on it"
	}
	place := "at " + strings.Join(c.Paths, " and ")
	if c.Pod != "" {
		place += " as in pod " + c.Pod
	}
	command := "the entrypoint"
	if c.Command != "" {
		command = "`" + strings.Join(strings.Fields(c.Command), " ") + "`"
	}
	return fmt.Sprintf("claim %s, %s: %s: %s in image %s, as %s", c.Claim, place, c.Result, command, c.Image, cmp.Or(c.User, "the image's user"))
}

// CheckLines says for people what was run on each claim. The output of a failed check follows the last of its claims.
func (r *Report) CheckLines() []string {
	var lines []string
	for i, check := range r.Checks {
		lines = append(lines, check.String())
		if check.Pod != "" && slices.ContainsFunc(r.Checks[i+1:], func(later Check) bool { return later.Pod == check.Pod }) {
			continue
		}
		for _, line := range check.Output {
			lines = append(lines, "  | "+line)
		}
	}
	return lines
}
