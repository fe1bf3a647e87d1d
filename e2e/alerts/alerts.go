// Package alerts has Prometheus itself evaluate the alerts and the dashboard in deploy/monitoring.
package alerts

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"github.com/holdfast-dev/holdfast/e2e/toolchain"
)

func readFromCheckout(t testing.TB, path string) []byte {
	t.Helper()
	checkout, err := toolchain.Checkout()
	require.NoError(t, err)
	text, err := os.ReadFile(filepath.Join(checkout, path))
	require.NoError(t, err)
	return text
}

// ruleFile returns the alerts as Prometheus reads them without the operator.
func ruleFile(t testing.TB) []byte {
	t.Helper()
	var manifest struct{ Spec json.RawMessage }
	require.NoError(t, yaml.Unmarshal(readFromCheckout(t, "deploy/monitoring/alerts.yaml"), &manifest))
	return manifest.Spec
}

type rule struct {
	Alert, Expr string
	Annotations map[string]string
}

func rules(t testing.TB) (all []rule) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []rule } }
	require.NoError(t, json.Unmarshal(ruleFile(t), &file))
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	return all
}

// Expressions returns each alert's condition, by its name.
func Expressions(t testing.TB) map[string]string {
	t.Helper()
	byName := map[string]string{}
	for _, rule := range rules(t) {
		byName[rule.Alert] = rule.Expr
	}
	return byName
}

// DashboardQueries returns each query as Grafana sends it for all namespaces, under its panel's title and its letter.
func DashboardQueries(t testing.TB) map[string]string {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query, AllValue string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ RefID, Expr string }
		}
	}
	require.NoError(t, json.Unmarshal(readFromCheckout(t, "deploy/monitoring/dashboard.json"), &dashboard))
	queries := map[string]string{}
	var values []string
	for _, variable := range dashboard.Templating.List {
		if arguments, isQuery := strings.CutPrefix(variable.Query, "label_values("); isQuery {
			metric, label, _ := strings.Cut(strings.TrimSuffix(arguments, ")"), ", ")
			queries["$"+variable.Name] = fmt.Sprintf(`%s{%s!=""}`, metric, label)
			values = append(values, "$"+variable.Name, variable.AllValue)
		}
	}
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets, panel.Title)
		for _, target := range panel.Targets {
			queries[panel.Title+" "+target.RefID] = strings.NewReplacer(values...).Replace(target.Expr)
		}
	}
	return queries
}

// runPromtool runs a file of test cases, beside which the alerts are in rules.yaml.
func runPromtool(t testing.TB, cases []byte) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not on the PATH")
	}
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "rules.yaml"), ruleFile(t), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(folder, "cases.yaml"), cases, 0o644))
	said, err := exec.Command("promtool", "test", "rules", filepath.Join(folder, "cases.yaml")).CombinedOutput()
	require.NoError(t, err, string(said))
}
