package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/holdfast-dev/holdfast/internal/drillresults"
	"github.com/holdfast-dev/holdfast/internal/recovery/points"
)

// scales are the spans that a timeline can have, each with ticks that fall on round times.
var scales = []axis{
	{span: 10 * time.Minute, step: 2 * time.Minute, layout: "15:04"},
	{span: time.Hour, step: 15 * time.Minute, layout: "15:04"},
	{span: day, step: 6 * time.Hour, layout: "15:04"},
	{span: 8 * day, step: day, layout: "Jan 2"},
	{span: 15 * day, step: 2 * day, layout: "Jan 2"},
	{span: 32 * day, step: 4 * day, layout: "Jan 2"},
}

// axis is shared by all timelines of a page, so that they can be compared.
type axis struct {
	span, step time.Duration
	layout     string
	end        time.Time
}

// newAxis returns the shortest that has every point and drill, or else the longest.
func newAxis(r *Report) axis {
	var oldest time.Duration
	for _, namespace := range r.Namespaces {
		for _, mark := range slices.Concat(pointMarks(namespace.Points), drillMarks(namespace.Drills)) {
			if !mark.time.IsZero() {
				oldest = max(oldest, r.Made.Sub(mark.time))
			}
		}
	}
	chosen := scales[len(scales)-1]
	if at := slices.IndexFunc(scales, func(scale axis) bool { return scale.span >= oldest }); at >= 0 {
		chosen = scales[at]
	}
	chosen.end = r.Made
	return chosen
}

// mark is a shape or a tick on a timeline. Shapes differ in form as well as colour, for a printer without any.
type mark struct {
	time time.Time
	// X is a percentage of the timeline's width.
	X, Shape, Label string
}

// Place returns the marks that fall on the axis, oldest first, so that the newest are drawn on top.
func (a axis) Place(newestFirst []mark) (placed []mark) {
	// The margins have the rows' names, and half of the last shape.
	const left, width = 9.0, 89.0
	for _, one := range slices.Backward(newestFirst) {
		// Another machine's clock may be ahead.
		if age := max(a.end.Sub(one.time), 0); age <= a.span {
			one.X = fmt.Sprintf("%.2f%%", left+width*(1-age.Seconds()/a.span.Seconds()))
			placed = append(placed, one)
		}
	}
	return placed
}

// Ticks returns the axis' labels.
func (a axis) Ticks() []mark {
	var ticks []mark
	for at := a.end.UTC().Truncate(a.step); a.end.Sub(at) <= a.span; at = at.Add(-a.step) {
		ticks = append(ticks, mark{time: at, Label: at.Format(a.layout)})
	}
	return a.Place(ticks)
}

func pointMarks(all []points.Point) (marks []mark) {
	for _, point := range all {
		marks = append(marks, mark{time: point.Time, Shape: pointShape(point), Label: fmt.Sprintf("%s %s, %s", point.Kind, point.Name, formatTime(point.Time))})
	}
	return marks
}

func pointShape(point points.Point) string {
	switch {
	case slices.ContainsFunc(point.Lacks, func(lack points.Lack) bool { return lack.Failed }):
		return "failed"
	case point.Kind.IsVolume():
		return "volume"
	case point.Kind != points.FromBackup:
		return "snapshot"
	case len(point.Lacks) > 0:
		return "partial"
	}
	return "backup"
}

func drillMarks(all []drillresults.Result) (marks []mark) {
	for _, drill := range all {
		marks = append(marks, mark{time: drill.Ended, Shape: drillShape(drill), Label: fmt.Sprintf("drill %s, %s", drill.Outcome, formatTime(drill.Ended))})
	}
	return marks
}

func drillShape(drill drillresults.Result) string {
	switch {
	case drill.ProvesBackup():
		return "passed"
	case drill.Outcome == drillresults.Failed:
		return "failed"
	}
	return "unproven"
}
