package report

import (
	_ "embed"
	"html/template"
	"io"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/holdfast-dev/holdfast/internal/drillresults"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

// mostRows bounds a namespace's tables. Its timeline and the JSON have the rest.
const mostRows = 5

//go:embed page.html
var pageText string

type page struct {
	*Report
	Axis axis
}

// tally is how many namespaces have a grade.
type tally struct {
	Grade Grade
	Count int
}

// WriteHTML writes one page that has no script and loads nothing. html/template keeps every name and message text.
func (r *Report) WriteHTML(out io.Writer) error {
	parsed, err := template.New("page").Funcs(template.FuncMap{
		"time": formatTime, "someOf": someOf, "seconds": FormatSeconds,
		"ago":    func(moment time.Time) string { return duration.HumanDuration(max(r.Made.Sub(moment), 0)) },
		"window": func(seconds float64) string { return trash.FormatWindow(time.Duration(seconds * float64(time.Second))) },
		"grade":  func(name string) Grade { return Grade(name) },
		"minus":  func(a, b int) int { return a - b },

		"pointMarks": pointMarks, "pointShape": pointShape, "newestPoints": newest[points.Point],
		"drillMarks": drillMarks, "drillShape": drillShape, "newestDrills": newest[drillresults.Result],
		"someLacks": newest[points.Lack],
	}).Parse(pageText)
	if err != nil {
		return err
	}
	return parsed.Execute(out, page{r, newAxis(r)})
}

func newest[T any](all []T) []T { return all[:min(len(all), mostRows)] }

// Tallies leaves out the grades that no namespace has.
func (p page) Tallies() (tallies []tally) {
	for _, namespace := range p.Namespaces {
		if len(tallies) == 0 || tallies[len(tallies)-1].Grade != namespace.Grade {
			tallies = append(tallies, tally{Grade: namespace.Grade})
		}
		tallies[len(tallies)-1].Count++
	}
	return tallies
}

// Words returns the grade as people write it.
func (g Grade) Words() string { return strings.ReplaceAll(string(g), "-", " ") }

// FormatSeconds writes a recovery time, to a tenth of a second if it is under a minute.
func FormatSeconds(seconds float64) string {
	took := time.Duration(seconds * float64(time.Second))
	if took < time.Minute {
		return took.Round(100 * time.Millisecond).String()
	}
	return took.Round(time.Second).String()
}
