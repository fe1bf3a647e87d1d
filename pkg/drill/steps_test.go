package drill

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

var errUnreachable = errors.New("the API server is unreachable")

func TestALossDecidesTheResultWhateverElseWentWrong(t *testing.T) {
	lost := losses{"orders is gone"}
	for name, test := range map[string]struct {
		steps []error
		want  Result
	}{
		"all pass":              {[]error{nil, nil}, Passed},
		"an error, then a pass": {[]error{errUnreachable, nil}, Errored},
		"an error, then a loss": {[]error{errUnreachable, lost}, Failed},
		"a loss, then an error": {[]error{lost, errUnreachable, nil}, Failed},
	} {
		t.Run(name, func(t *testing.T) {
			d, _ := testDrill()
			for _, err := range test.steps {
				require.Equal(t, err == nil, d.step(t.Context(), "step", func(context.Context) error { return err }))
			}
			require.Equal(t, test.want, d.report.Result)
		})
	}
}

func TestWhatIsFoundAsTimeRunsOutIsNoLoss(t *testing.T) {
	for name, test := range map[string]struct {
		waitingFor string
		err        error
		want       string
	}{
		"a wait": {"restore 1", nil, "time is up, while: waiting for restore 1"},
		"a loss": {"", losses{"orders is gone"}, "time is up, while: orders is gone"},
	} {
		t.Run(name, func(t *testing.T) {
			d, clock := testDrill()
			ctx, cancel := context.WithCancelCause(t.Context())
			d.step(ctx, "restore", func(ctx context.Context) error {
				return kube.Until(ctx, func() (string, error) {
					clock.Step(time.Hour)
					cancel(errors.New("time is up"))
					return test.waitingFor, test.err
				})
			})
			require.Equal(t, []Step{{Name: "restore", Result: Errored, Seconds: 3600, Problems: []string{test.want}}}, d.report.Steps)
		})
	}
}

func TestJUnitTellsFailuresFromErrors(t *testing.T) {
	report := &Report{Namespace: "shop"}
	report.record("restore", 1234567*time.Microsecond, nil)
	report.record("verify", time.Second, losses{"a <claim>", "another"})
	report.record("clean up", 0, errUnreachable)
	text, err := report.JUnit()
	require.NoError(t, err)
	require.Contains(t, string(text), `<testsuite name="holdfast drill shop" tests="3" failures="1" errors="1" time="2.235">`)
	require.Contains(t, string(text), `<failure message="a &lt;claim&gt;">a &lt;claim&gt;&#xA;another</failure>`)
	require.Contains(t, string(text), `<error message="the API server is unreachable">`)
}

func TestTheCleanUpWaitsForARestoreThatMayStillCreateObjects(t *testing.T) {
	for _, test := range []struct {
		phase         velerov1.RestorePhase
		deleted, want bool
	}{
		{"", false, true},
		{velerov1.RestorePhaseInProgress, true, true},
		{velerov1.RestorePhaseWaitingForPluginOperations, false, true},
		{velerov1.RestorePhaseWaitingForPluginOperationsPartiallyFailed, true, false},
		{velerov1.RestorePhaseFinalizing, true, true},
		{velerov1.RestorePhaseCompleted, false, false},
	} {
		restore := velerov1.Restore{Status: velerov1.RestoreStatus{Phase: test.phase}}
		if test.deleted {
			restore.ObjectMeta = terminating("restore")
		}
		require.Equal(t, test.want, mayCreateObjects(restore), "%+v", test)
	}
}

func TestOnlyTheVerifyCommandsOwnFailureIsALoss(t *testing.T) {
	waiting := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	}
	ended := func(reason, message string) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 128, Reason: reason, Message: message}}
	}
	exited := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 3, Message: "no\n  table"}}
	for name, test := range map[string]struct {
		phase      corev1.PodPhase
		container  corev1.ContainerState
		waitingFor string
		result     Result
		problem    string
	}{
		"succeeded":          {phase: corev1.PodSucceeded, result: Passed},
		"starting":           {corev1.PodPending, waiting("ContainerCreating"), "the check, whose pod is Pending", Passed, ""},
		"the command failed": {corev1.PodFailed, exited, "", Failed, "exited with code 3: no table"},
		"no such image":      {corev1.PodPending, waiting("ImagePullBackOff"), "", Errored, "Check --verify-image"},
		"no shell":           {corev1.PodFailed, ended("StartError", "sh: not found"), "", Errored, "Its image must have sh"},
		"out of memory":      {corev1.PodFailed, ended("OOMKilled", ""), "", Failed, "ran out of memory: it printed nothing"},
		"much output":        {corev1.PodFailed, ended("Error", strings.Repeat("noise ", 300)+"\nFATAL: no log"), "", Failed, "noise FATAL: no log"},
		"evicted":            {phase: corev1.PodFailed, result: Errored, problem: "the pod of the check failed"},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Status: corev1.PodStatus{Phase: test.phase, ContainerStatuses: []corev1.ContainerStatus{{State: test.container}}}}
			waitingFor, err := judgePod(pod, "the check")
			require.Equal(t, test.waitingFor, waitingFor)
			var report Report
			report.record("verify", 0, err)
			require.Equal(t, test.result, report.Steps[0].Result)
			if test.problem != "" {
				require.ErrorContains(t, err, test.problem)
			}
		})
	}
}
