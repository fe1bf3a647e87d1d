package cli

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/holdfast-dev/holdfast/pkg/drill"
)

func TestHowADrillEnds(t *testing.T) {
	passed := drill.Step{Name: "restore", Result: drill.Passed, Seconds: 90.4}
	lost := drill.Step{Name: "verify", Result: drill.Failed, Problems: []string{"orders is empty"}}
	broken := drill.Step{Name: "clean up", Result: drill.Errored, Problems: []string{"timed out"}}
	for name, test := range map[string]struct {
		report    drill.Report
		format    outputFormat
		shown     string
		complaint string
		failed    bool
	}{
		"passed": {
			report: drill.Report{Namespace: "shop", Result: drill.Passed, Steps: []drill.Step{passed}, RecoverySeconds: 2.5, LeftOut: map[string]int{"pods": 2, "jobs": 1}},
			shown:  `(?s)restore +passed +1m30s.*Recovery time: +2.5s.*pass --verify-pod or --verify-image.*jobs \(1\), pods \(2\).*The drill of shop passed`,
		},
		"its own backup": {
			report: drill.Report{Namespace: "shop", Result: drill.Passed, RecoverySeconds: 2.5, DataAgeSeconds: 3.9, MechanismOnly: true, NewestBackup: &drill.RealBackup{AgeSeconds: 7200}},
			shown:  `(?s)Age of data: +2h0m0s in the newest real backup.*passed, for the mechanism only`,
		},
		"a check": {
			report: drill.Report{Result: drill.Failed, Steps: []drill.Step{lost}, Checks: []drill.Check{
				{Claim: "data", Pod: "db-0", Image: "pg", Command: "start", Paths: []string{"/data"}, User: "70", Result: drill.Failed, Output: []string{"FATAL\x1b[2J"}},
				{Claim: "uploads"},
			}},
			shown:     "claim data, at /data as in pod db-0: failed: `start` in image pg, as 70\n  \\| FATAL \\[2J\nclaim uploads: nothing was run on it",
			complaint: "orders is empty", failed: true,
		},
		"could not finish":     {report: drill.Report{Result: drill.Errored, Steps: []drill.Step{passed, broken}}, shown: "clean up: timed out", complaint: "could not finish: timed out"},
		"a loss beats trouble": {report: drill.Report{Result: drill.Failed, Steps: []drill.Step{broken, lost}}, shown: "FAILED", complaint: "orders is empty", failed: true},
		"a loss in JUnit":      {report: drill.Report{Result: drill.Failed, Steps: []drill.Step{lost}}, format: outputJUnit, shown: "<failure ", complaint: "orders is empty", failed: true},
		"a loss in JSON":       {report: drill.Report{Result: drill.Failed, Steps: []drill.Step{lost}}, format: outputJSON, shown: `"result": "failed"`, complaint: "orders is empty", failed: true},
	} {
		t.Run(name, func(t *testing.T) {
			streams, _, stdout, _ := genericiooptions.NewTestIOStreams()
			a := testApp(streams, nil)
			a.output = test.format
			err := a.showDrill(&test.report)
			require.Regexp(t, test.shown, stdout.String())
			require.Equal(t, test.failed, errors.As(err, new(failedError)))
			if test.complaint == "" {
				require.NoError(t, err)
				return
			}
			require.ErrorContains(t, err, test.complaint)
		})
	}
}

func TestADrillRefusesFlagsThatMakeNoSense(t *testing.T) {
	for line, complaint := range map[string]string{
		"shop --max-age 26h":                      "--max-age needs --from-latest",
		"shop --from-latest --max-age 26":         "--max-age",
		"shop --from-latest --from-backup monday": "none of the others can be",
		"shop -A":                                   "not both",
		"-l tier=gold -n shop":                      "not both",
		"--selector=":                               "To drill every namespace, pass -A",
		"--selector tier=gold,(":                    "--selector: ",
		"-A --parallel 0":                           "--parallel must be at least 1",
		"shop --verify-pod db-0":                    "--verify-pod needs --verify-command",
		"shop --verify-pod --verify-command true":   "--verify-pod takes a pod's name",
		"shop --verify-pod= --verify-image busybox": "--verify-pod takes a pod's name",
		"shop --verify-pod db-[ --verify-command x": "--verify-pod takes a pod's name",
		"shop --verify-command true":                "needs --verify-image or --verify-pod",

		"-A -l tier=gold --from-latest --max-age 7d --verify-pod pod/db-* --verify-command true": errNoCluster.Error(),
	} {
		said := runLine(t, nil, "drill "+line)
		require.Equal(t, exitCannotRun, said.code, line)
		require.Contains(t, said.stderr, complaint, line)
	}
}

func TestManyDrillsAreShownWithTheWorstFirst(t *testing.T) {
	summary := &drill.Summary{Result: drill.Failed, Skipped: []drill.Skipped{{Namespace: "default", Cause: "no data"}}, Drills: []*drill.Report{
		{Namespace: "blog", Result: drill.Passed, Backup: "nightly", DataAgeSeconds: 3600, RecoverySeconds: 4, Claims: 2},
		{Namespace: "mail", Result: drill.Errored, Steps: []drill.Step{{Name: "restore", Result: drill.Errored, Problems: []string{"timed out"}}}},
		{Namespace: "shop", Result: drill.Failed, Steps: []drill.Step{{Name: "prepare", Result: drill.Failed, Problems: []string{"no backup"}}}},
	}}
	streams, _, stdout, _ := genericiooptions.NewTestIOStreams()
	a := testApp(streams, nil)
	require.Equal(t, failed("1 of 3 drills failed: shop"), a.showDrills(summary))
	require.Regexp(t, `(?s)shop +FAILED.*mail +could not finish.*blog +passed +nightly +1h0m0s +4.0s +2 .*shop: prepare: no backup.*Skipped \(no data\): default`, stdout.String())

	stdout.Reset()
	a.output, summary.Result, summary.Drills = outputJUnit, drill.Errored, summary.Drills[:2]
	err := a.showDrills(summary)
	require.EqualError(t, err, "1 of 2 drills could not finish: mail")
	require.NotErrorAs(t, err, new(failedError))
	require.Regexp(t, `(?s)<testsuite name="holdfast drill blog".*<testsuite name="holdfast drill mail"`, stdout.String())
}
