package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

func printedAs(t *testing.T, program string, args ...string) string {
	streams, _, stdout, stderr := genericiooptions.NewTestIOStreams()
	require.Equal(t, exitFine, testApp(streams, nil).runAs(t.Context(), program, args), stderr.String())
	return stdout.String()
}

func TestUnderKubectlEachHelpShowsCommandsAsTheyAreTyped(t *testing.T) {
	for _, command := range allCommands() {
		args := append(strings.Fields(command.CommandPath())[1:], "--help")
		help := printedAs(t, "/home/me/.krew/bin/kubectl-holdfast", args...)
		require.Contains(t, help, "Usage:\n  kubectl "+command.CommandPath())
		require.NotRegexp(t, `(?m)^  holdfast |kubectl kubectl`, help)
		require.NotContains(t, printedAs(t, "holdfast", args...), "kubectl holdfast")
	}
	require.Contains(t, printedAs(t, "kubectl-holdfast.exe", "--help"), "Usage:\n  kubectl holdfast")
}

func TestUnderTheCompletersNameItCompletes(t *testing.T) {
	require.Regexp(t, `^rollback\t.*\n:4\n$`, printedAs(t, "/usr/local/bin/kubectl_complete-holdfast", "roll"))
}
