package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/holdfast-dev/holdfast/internal/recovery/rollback"
)

func TestRollbackAndOpenCheckTheirInputBeforeConnecting(t *testing.T) {
	accepted := errNoCluster.Error()
	for line, said := range map[string]string{
		"rollback shop":                                  "say where the bytes come from",
		"rollback --undo":                                "name one namespace",
		"rollback -n shop data --undo":                   accepted,
		"rollback shop --undo --from-backup b":           "use only one of",
		"rollback shop --from-backup b --before 1h":      "use only one of",
		"rollback shop --from-schedule s --before 1h":    accepted,
		"rollback shop --before 2026-03-01T09:30":        "Write one with its zone",
		"rollback shop data --from-backup b --as=":       "--as is empty",
		"rollback shop --from-schedule= --before 1h":     "--from-schedule is empty",
		"rollback shop data wal --from-backup b --as c":  "Name one PVC",
		"rollback shop data --undo --as c":               "cannot be copied",
		"rollback shop data --from-backup b --as C":      "is no PVC name",
		"rollback shop pvc/data --from-backup b":         "is no PVC name",
		"rollback shop --from-snapshot a,../b":           "is no VolumeSnapshot name",
		"rollback shop --undo --keep-replaced 0s":        "can be undone",
		"open shop --from-backup b":                      "one PVC",
		"open shop data --from-backup b ls /data":        "put the command after --",
		"open shop data -- ls --from-backup b":           "say where the bytes come from",
		"open -n shop data --from-backup b -- ls -l":     accepted,
		"open shop data --from-backup b --run-as 0":      "cannot run as root",
		"open shop data --from-backup b --run-as www":    "is no user",
		"open shop data --from-backup b -o json -- true": "standard output is the command's",
		"points": "name one namespace",
	} {
		got := runLine(t, nil, line)
		require.Equal(t, exitCannotRun, got.code, line)
		require.Contains(t, got.stderr, said, line)
		require.Empty(t, got.stdout, line)
	}
}

func TestEveryCommandIsInAGroupAndHasExamplesThatParse(t *testing.T) {
	for _, command := range allCommands()[1:] {
		require.Equal(t, !command.Parent().HasParent(), command.GroupID != "", command.CommandPath())
		require.NotEmpty(t, command.Example, command.CommandPath())
		for line := range strings.Lines(command.Example) {
			typed, found := strings.CutPrefix(line, "  holdfast ")
			require.True(t, found, line)
			typed, _, _ = strings.Cut(typed, " '")
			named, args, err := allCommands()[0].Find(strings.Fields(typed + " x"))
			require.NoError(t, err, line)
			require.Contains(t, named.CommandPath(), command.CommandPath())
			require.NoError(t, named.ParseFlags(args), line)
		}
	}
}

func TestARollbackSaysHowLongTheReplacedVolumesStay(t *testing.T) {
	for said, claim := range map[string]rollback.Claim{
		"they stay until they are purged: holdfast trash purge -n shop pvc-1": {Replaced: "pvc-1"},
		"They stay until 2026-03-01T12:00:00Z":                                {Replaced: "pvc-1", ReplacedUntil: noon},
		"Holdfast never destroys them: pvc-1":                                 {Replaced: "pvc-1", ReplacedRetained: true},
	} {
		report := &rollback.Report{Namespace: "shop", Result: rollback.Done, Claims: []*rollback.Claim{&claim}}
		lines := rollbackResultText{rollbackText{Report: report}}.aftermath()
		require.Len(t, lines, 2)
		require.Contains(t, lines[1], said)
	}
}

func TestAfterTheNamespaceFlagEachArgumentIsAClaim(t *testing.T) {
	got := runLine(t, nil, "rollback -n grafana grafana wal --from-backup b --as c")
	require.Contains(t, got.stderr, "Name one PVC")
}
