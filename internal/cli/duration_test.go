package cli

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// soundsLikeADuration finds the duration flags that are declared as strings.
var soundsLikeADuration = regexp.MustCompile(`(^|-)(timeout|age|after|interval|window|ttl|period|grace|by)$`)

func TestEveryDurationFlagHasTheOneParser(t *testing.T) {
	var tried []string
	for _, command := range allCommands() {
		command.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if kind := flag.Value.Type(); kind != "duration" && (kind != "string" || !soundsLikeADuration.MatchString(flag.Name)) {
				return
			}
			line := strings.TrimPrefix(command.CommandPath()+" --"+flag.Name, "holdfast ")
			tried = append(tried, line)
			t.Run(line, func(t *testing.T) {
				argument := ""
				if strings.Contains(command.Use, " NS") {
					argument = " shop"
				}
				for _, good := range []string{"90s", "1.5h", "1d", "1d12h", "2w"} {
					require.NotContains(t, runLine(t, nil, line+"="+good+argument).stderr, good)
				}
				for _, bad := range []string{"soon", "-1h"} {
					refused := runLine(t, nil, line+"="+bad+argument)
					require.Equal(t, exitCannotRun, refused.code)
					require.Contains(t, refused.stderr, `"`+bad+`" is not a duration of 0s or more`)
				}
			})
		})
	}
	require.Subset(t, tried, []string{"--request-timeout", "drill --timeout", "check --max-age", "claims extend --by", "controller --delete-after"})
}

func TestTheRequestTimeoutReachesKubectlsParserInItsOwnUnits(t *testing.T) {
	for typed, want := range map[string]string{"30": "30", "0": "0", "2m": "2m0s", "1d": "24h0m0s"} {
		a := testApp(genericiooptions.NewTestIOStreamsDiscard(), nil)
		require.Zero(t, a.run(t.Context(), []string{"version", "--request-timeout=" + typed}))
		require.Equal(t, want, *a.connection.Timeout)
	}
}
