//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

// series is one piece of work's times, in seconds.
type series []float64

func (s *series) add(took time.Duration) { *s = append(*s, took.Seconds()) }

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

// show leaves out work that was not timed.
func show(title string, s series) {
	if len(s) == 0 {
		return
	}
	fmt.Printf("%-66s %8.2f s  (%.2f to %.2f, n=%d)\n", title, s.median(), slices.Min(s), slices.Max(s), len(s))
}

func (c cycle) show(who string) {
	for _, step := range c.steps() {
		show(step.label+", "+who, step.times)
	}
}

func (c cycle) steps() []bar {
	return []bar{
		{"backup", c.backup}, {"restore until Bound", c.bound}, {"restore until Completed", c.completed},
		{"deletion until storage is free", c.freed}, {"deletion until the Backup has gone", c.gone},
	}
}

// showRatio prints a/b by their medians, and the widest spread that their runs allow.
func showRatio(title string, a, b series, target string, met func(float64) bool) {
	ratio := a.median() / b.median()
	fmt.Printf("%-66s %8.2f x  (%.2f to %.2f)  %s\n", title, ratio, slices.Min(a)/slices.Max(b), slices.Max(a)/slices.Min(b), verdict(target, met(ratio)))
}

func showValue(title string, value float64, unit, target string, met bool) {
	fmt.Printf("%-66s %8.2f %s  %s\n", title, value, unit, verdict(target, met))
}

func showUsage(title string, used story.Usage) {
	fmt.Printf("%-66s %8d requests, %.2f MiB read, %d lists of all contents, at most %d in flight\n", title, used.Requests, float64(used.Bytes)/(1<<20), used.Surveys(), used.MostInFlight)
	if *profile {
		fmt.Println("   ", used.Calls)
	}
}

func verdict(target string, met bool) string {
	if met {
		return "target " + target + ": met"
	}
	return "target " + target + ": MISSED"
}

func atMost(limit float64) func(float64) bool {
	return func(value float64) bool { return value <= limit }
}
func atLeast(limit float64) func(float64) bool {
	return func(value float64) bool { return value >= limit }
}

type bar struct {
	label string
	times series
}

// writeChart draws the medians as bars on one linear scale.
func writeChart(path, title string, bars []bar) error {
	const width, left, longest, row = 760, 130, 540, 30
	most := slices.MaxFunc(bars, func(a, b bar) int { return cmp.Compare(a.times.median(), b.times.median()) }).times.median()
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="14" role="img">`+"\n", width, 56+row*len(bars))
	fmt.Fprintf(&svg, `<title>%s</title><rect width="100%%" height="100%%" fill="white"/><text x="10" y="24" font-weight="bold">%[1]s</text>`+"\n", title)
	for i, bar := range bars {
		top, length, colour := 42+row*i, longest*bar.times.median()/most, "#9aa4b1"
		if bar.label == "Holdfast" {
			colour = "#0b62c4"
		}
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.1f" height="20" fill="%s"/><text x="%.1f" y="%[2]d">%.1[9]f s</text>`+"\n",
			left-10, top+15, bar.label, left, top, length, colour, left+length+8, bar.times.median())
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o644)
}
