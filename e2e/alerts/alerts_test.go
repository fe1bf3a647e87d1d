package alerts

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachAlertFiresWhenItShouldAndOnlyThen(t *testing.T) {
	cases, err := os.ReadFile("testdata/cases.yaml")
	require.NoError(t, err)
	for _, rule := range rules(t) {
		require.Contains(t, string(cases), rule.Alert, "it has no case")
	}
	runPromtool(t, cases)
}

func TestEachAlertLinksToASectionOfTheRunbookThatNamesIt(t *testing.T) {
	sections := map[string]string{}
	for _, section := range regexp.MustCompile(`(?m)^## `).Split(string(readFromCheckout(t, "docs/runbook.md")), -1) {
		heading, text, _ := strings.Cut(section, "\n")
		sections["docs/runbook.md#"+strings.ReplaceAll(strings.ToLower(heading), " ", "-")] = text
	}
	reference := string(readFromCheckout(t, "docs/monitoring.md"))
	for _, rule := range rules(t) {
		require.Contains(t, sections[rule.Annotations["runbook_url"]], "`"+rule.Alert+"`")
		require.Contains(t, reference, "`"+rule.Alert+"`")
	}
}
