package protection

import (
	"strconv"
	"strings"
)

// Amount is some claims, volumes or snapshots. Bytes is their nominal size.
type Amount struct {
	Count int   `json:"count"`
	Bytes int64 `json:"bytes"`
}

// Add counts one more.
func (a *Amount) Add(bytes int64) { a.Count, a.Bytes = a.Count+1, a.Bytes+bytes }

// Size rounds Bytes for people, as in 1.5Gi. A Quantity would print a sum of unlike sizes in bytes.
func (a Amount) Size() string {
	size, unit := float64(a.Bytes), ""
	for _, larger := range []string{"Ki", "Mi", "Gi", "Ti", "Pi", "Ei"} {
		if size >= 1024 {
			size, unit = size/1024, larger
		}
	}
	return strings.TrimSuffix(strconv.FormatFloat(size, 'f', 1, 64), ".0") + unit
}
