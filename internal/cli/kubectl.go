package cli

import (
	"context"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// The file names under which kubectl looks on the PATH for a plugin, and for the plugin's completion.
const (
	kubectlPlugin    = "kubectl-holdfast"
	kubectlCompleter = "kubectl_complete-holdfast"
)

// runAs goes by the name under which the program was started.
func (a *app) runAs(ctx context.Context, program string, args []string) int {
	switch strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") {
	case kubectlCompleter:
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	case kubectlPlugin:
		a.underKubectl = true
	}
	return a.run(ctx, args)
}

// commandInHelp matches "holdfast check", and neither "holdfast.dev/keep" nor "holdfast-drill".
var commandInHelp = regexp.MustCompile(`\bholdfast ([a-z])`)

// wordHelpForKubectl makes the help show commands as they are typed where only kubectl knows the program.
func wordHelpForKubectl(root *cobra.Command) {
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl holdfast"}
	var reword func(*cobra.Command)
	reword = func(command *cobra.Command) {
		command.Long = commandInHelp.ReplaceAllString(command.Long, "kubectl holdfast $1")
		command.Example = commandInHelp.ReplaceAllString(command.Example, "kubectl holdfast $1")
		for _, member := range command.Commands() {
			reword(member)
		}
	}
	reword(root)
}
