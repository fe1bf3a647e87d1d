package restore

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/vmware-tanzu/velero/pkg/plugin/velero"

	"github.com/holdfast-dev/holdfast/internal/owners"
	"github.com/holdfast-dev/holdfast/pkg/snapshots"
)

const (
	// progressPatience is how long Progress keeps checking while nothing finishes. Velero's next poll is ten seconds away.
	progressPatience = 3 * time.Second
	// maxNamed bounds the failures in one operation's error. The restore's log has them all.
	maxNamed = 50
)

// operation is what must still come true for an item. Velero may ask about it from
// another process, so it is its own id.
type operation struct {
	Namespace string    `json:"namespace"`
	Started   time.Time `json:"started"`
	// Claim must be provisioned from the VolumeSnapshot Source, or bound to the existing PersistentVolume Volume.
	Claim     string   `json:"claim,omitempty"`
	Source    string   `json:"source,omitempty"`
	Volume    string   `json:"volume,omitempty"`
	Snapshots []string `json:"snapshots,omitempty"`
	Groups    []string `json:"groups,omitempty"`
	Failures  []string `json:"failures,omitempty"`
	// Expected has claims that may have dropped out of the backup. Each must exist once all items are restored.
	Expected []string `json:"expected,omitempty"`
	// MachineSnapshot stands for Snapshots, and waits for them.
	MachineSnapshot *machineSnapshot `json:"machineSnapshot,omitempty"`
	// Instance is a VirtualMachineInstance that was left out, because its controller starts a new one.
	Instance *leftInstance `json:"instance,omitempty"`
	// Links has the children that get their owners back, now that Velero has come to both.
	Links []owners.Link `json:"links,omitempty"`
	// RollCall asks the Session that it names for the children whose owners never came.
	RollCall string `json:"rollCall,omitempty"`
}

func newOperation(namespace string) operation {
	return operation{Namespace: namespace, Started: time.Now().UTC().Truncate(time.Second)}
}

// id returns "" if there is nothing to wait for or to report.
func (op operation) id() string {
	if op.Claim == "" && op.RollCall == "" && op.MachineSnapshot == nil && op.Instance == nil && len(op.Expected)+len(op.Snapshots)+len(op.Groups)+len(op.Failures)+len(op.Links) == 0 {
		return ""
	}
	op.Failures = abridge(op.Failures)
	text, _ := json.Marshal(op)
	return string(text)
}

func abridge(messages []string) []string {
	if len(messages) <= maxNamed+1 {
		return messages
	}
	return append(messages[:maxNamed:maxNamed], fmt.Sprintf("and %d more", len(messages)-maxNamed))
}

// Progress says whether an operation's snapshots are ready, its claim is bound, and its children have their owners.
func (s *Session) Progress(ctx context.Context, id string) (velero.OperationProgress, error) {
	var op operation
	if err := json.Unmarshal([]byte(id), &op); err != nil {
		return velero.OperationProgress{}, fmt.Errorf("%q is no operation of Holdfast's: %w", id, err)
	}
	found, notes := s.checkOwners(ctx, op)
	found = append(found, s.checkWhileMoving(ctx, op)...)
	for _, one := range found {
		if one.State == snapshots.StateErring {
			s.Log.Warnf("Restore %s is waiting: %s: %s", s.restore.Name, one.subject, one.Cause)
		}
	}
	progress := op.progress(found, s.restore.Spec.ItemOperationTimeout.Duration, time.Now())
	if progress.Completed {
		progress.Description = strings.Join(abridge(notes), "; ")
	}
	return progress, nil
}

// progress ends an operation once nothing is pending, or when the user's timeout has run out.
func (op operation) progress(found []finding, timeout time.Duration, now time.Time) velero.OperationProgress {
	// Velero's own timeout comes a moment later, and would name nothing.
	timedOut := now.Sub(op.Started)+time.Second > timeout
	var failures []string
	var shown *finding
	for _, one := range found {
		switch {
		case one.State == snapshots.StateFailed:
			failures = append(failures, one.failure)
		case !one.Pending():
		case timedOut:
			failures = append(failures, fmt.Sprintf("%s. The wait ended after %s: raise --item-operation-timeout if storage is just slow", one.failure, timeout))
		case shown == nil || shown.State != snapshots.StateErring && one.State == snapshots.StateErring:
			shown = &one
		}
	}
	progress := velero.OperationProgress{Started: op.Started, Updated: now}
	if shown != nil {
		progress.Description = "Waiting: " + shown.subject + ": " + shown.Cause
		return progress
	}
	progress.Completed = true
	progress.Err = strings.Join(append(op.Failures, abridge(failures)...), "; ")
	return progress
}

// checkWhileMoving checks an operation until it is over, or nothing has finished for a while.
func (s *Session) checkWhileMoving(ctx context.Context, op operation) []finding {
	if s.lastProgress.IsZero() {
		s.lastProgress = time.Now()
	}
	pendingBefore := -1
	for {
		began := time.Now()
		found, err := s.check(ctx, op)
		if err != nil {
			// Returning the error would fail the operation for good, over one lost request.
			found = []finding{op.unchecked(err)}
		}
		pending := countPending(found)
		if pending == 0 || pending < pendingBefore {
			s.lastProgress = time.Now()
		}
		if pending == 0 || time.Since(s.lastProgress) > progressPatience {
			return found
		}
		pendingBefore = pending
		time.Sleep(max(50*time.Millisecond, time.Since(began)))
	}
}

func (op operation) unchecked(err error) finding {
	subject := "the VolumeSnapshots of namespace " + op.Namespace
	if op.Claim != "" {
		subject = op.Namespace + "/" + op.Claim
	}
	cause := "the check failed: " + err.Error()
	return finding{snapshots.Verdict{State: snapshots.StateErring, Cause: cause}, subject, subject + ": " + cause}
}

func countPending(found []finding) int {
	count := 0
	for _, one := range found {
		if one.Pending() {
			count++
		}
	}
	return count
}
