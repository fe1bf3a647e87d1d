// Package drillresults keeps the results of drills in the cluster, for the controller's metrics and for reports.
//
// They are in ConfigMaps in Velero's namespace, which no tenant can write, and which outlives the namespace that was drilled.
// A result has names, numbers and fixed words only. A check's output or a server's message could have a secret in it.
package drillresults

import "time"

// Result is what is kept of one drill.
type Result struct {
	// ID is the drill's own, as in the name of its scratch namespace.
	ID        string    `json:"id"`
	Namespace string    `json:"namespace"`
	Started   time.Time `json:"started"`
	Ended     time.Time `json:"ended"`
	Outcome   Outcome   `json:"outcome"`
	// Step names the step that decided an Outcome other than Passed. Reason is set where it says more than that.
	Step   string `json:"step,omitempty"`
	Reason Reason `json:"reason,omitempty"`
	// MechanismOnly says that the drill took a backup of its own, and so says nothing of those that a recovery would use.
	MechanismOnly bool `json:"mechanismOnly"`
	// Backup is "" if the drill found none.
	Backup      string    `json:"backup,omitempty"`
	BackupTaken time.Time `json:"backupTaken,omitzero"`
	// RecoverySeconds runs from the start of the first restore until its data was verified. It is 0 if that never happened.
	RecoverySeconds float64 `json:"recoverySeconds"`
	// DataAgeSeconds is how old the backup was when that restore began.
	DataAgeSeconds float64 `json:"dataAgeSeconds"`
	Claims         int     `json:"claims"`
	Snapshots      int     `json:"snapshots"`
	// BytesRead says that the user's own check passed on every claim.
	BytesRead bool `json:"bytesRead"`
}

// Outcome is how a drill ended, in the words of its report.
type Outcome string

// The outcomes.
const (
	Passed Outcome = "passed"
	// Failed means that something was, or would be, lost.
	Failed Outcome = "failed"
	// Errored means that the drill could not run to its end, and proves nothing.
	Errored Outcome = "error"
)

// Reason is why a drill failed.
type Reason string

// The reasons.
const (
	NoBackup      Reason = "NoBackup"
	BackupTooOld  Reason = "BackupTooOld"
	ClaimsMissing Reason = "ClaimsMissing"
	CheckFailed   Reason = "CheckFailed"
)

// ProvesBackup reports whether the drill recovered a backup that it did not take itself.
func (r Result) ProvesBackup() bool { return r.Outcome == Passed && !r.MechanismOnly }

// Why says for people why a drill did not pass. It is "" for one that did.
func (r Result) Why() string {
	switch {
	case r.Outcome == Passed:
		return ""
	case r.Reason == NoBackup:
		return "there was no backup"
	case r.Reason == BackupTooOld:
		return "the backup was too old"
	case r.Reason == ClaimsMissing:
		return "the backup lacks the data of a claim"
	case r.Reason == CheckFailed:
		return "the check of the restored data failed"
	case r.Outcome == Failed:
		return `the step "` + r.Step + `" failed`
	}
	return `the step "` + r.Step + `" could not finish`
}
