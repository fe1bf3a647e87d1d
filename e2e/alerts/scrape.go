package alerts

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type inputSeries struct {
	Series string `json:"series"`
	Values string `json:"values"`
}

type sample struct {
	Labels string  `json:"labels"`
	Value  float64 `json:"value"`
}

type queryCase struct {
	Expr    string   `json:"expr"`
	At      string   `json:"eval_time"`
	Samples []sample `json:"exp_samples"`
}

type testGroup struct {
	Interval string        `json:"interval"`
	Input    []inputSeries `json:"input_series"`
	Queries  []queryCase   `json:"promql_expr_test"`
}

// RequireAnswers has Prometheus run queries on a controller's metrics page, as if it had been scraped at some time.
// Each query must give one number, without labels.
func RequireAnswers(t testing.TB, page string, at time.Time, answers map[string]float64) {
	t.Helper()
	// promtool's clock starts in 1970, and this is one step from there.
	step := fmt.Sprintf("%ds", at.Unix())
	group := testGroup{Interval: step}
	for line := range strings.Lines(page) {
		if space := strings.LastIndex(line, " "); strings.HasPrefix(line, "holdfast_") {
			group.Input = append(group.Input, inputSeries{line[:space], "_ " + strings.TrimSpace(line[space:])})
		}
	}
	for query, answer := range answers {
		group.Queries = append(group.Queries, queryCase{query, step, []sample{{"{}", answer}}})
	}
	cases, err := json.Marshal(struct {
		Interval string      `json:"evaluation_interval"`
		Tests    []testGroup `json:"tests"`
	}{step, []testGroup{group}})
	require.NoError(t, err)
	runPromtool(t, cases)
}
