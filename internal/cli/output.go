package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/duration"
)

type outputFormat string

const (
	outputTable outputFormat = "table"
	outputJSON  outputFormat = "json"
	// outputJUnit is for the drill alone.
	outputJUnit outputFormat = "junit"
	// outputHTML is for the report alone.
	outputHTML outputFormat = "html"
)

func (f *outputFormat) String() string { return string(*f) }
func (*outputFormat) Type() string     { return "format" }

func (f *outputFormat) Set(value string) error {
	*f = outputFormat(strings.ToLower(value))
	if *f != outputTable && *f != outputJSON && *f != outputJUnit && *f != outputHTML {
		return errors.New("the formats are table and json, junit for a drill, and html for a report")
	}
	return nil
}

// list is the JSON form of most results. Items is never null.
type list[T any] struct {
	Items []T `json:"items"`
}

func newList[T any](items []T) list[T] { return list[T]{Items: append([]T{}, items...)} }

func writeJSON[T any](a *app, value T) error {
	encoder := json.NewEncoder(a.Out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// table is a result for people.
type table struct {
	header []string
	rows   [][]string
	// empty is said in place of a table without rows.
	empty string
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

// String keeps users' text to its cell.
func (t *table) String() string {
	if len(t.rows) == 0 {
		return t.empty + "\n"
	}
	var text strings.Builder
	writer := tabwriter.NewWriter(&text, 0, 8, 3, ' ', 0)
	for _, row := range append([][]string{t.header}, t.rows...) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(printable(cell, ""), "-")
		}
		_, _ = fmt.Fprintln(writer, strings.Join(cells, "\t"))
	}
	_ = writer.Flush()
	return text.String()
}

// show prints a result in the format that was asked for.
func show[T any](a *app, value T, forPeople fmt.Stringer) error {
	if a.output == outputJSON {
		return writeJSON(a, value)
	}
	_, err := fmt.Fprint(a.Out, forPeople)
	return err
}

// say writes a line for people to standard error, so that standard output stays the result.
func (a *app) say(format string, args ...any) {
	_, _ = fmt.Fprintln(a.ErrOut, printable(fmt.Sprintf(format, args...), "\n"))
}

// printable replaces the characters with which users' text could steer a terminal, except those in keep.
func printable(text, keep string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && !strings.ContainsRune(keep, r) {
			return ' '
		}
		return r
	}, text)
}

func size(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return resource.NewQuantity(bytes, resource.BinarySI).String()
}

func age(since time.Time) string { return ageAt(since, time.Now()) }

func ageAt(since, now time.Time) string {
	if since.IsZero() {
		return ""
	}
	return duration.HumanDuration(now.Sub(since))
}

// paragraph keeps users' text to its line.
func paragraph(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(printable(line, "") + "\n")
	}
	return text.String()
}
