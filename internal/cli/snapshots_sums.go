package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// sumBy is the value of --sum-by.
type sumBy string

const (
	byNamespace sumBy = "namespace"
	byBackup    sumBy = "backup"
)

func (b *sumBy) String() string { return string(*b) }
func (*sumBy) Type() string     { return "namespace|backup" }

func (b *sumBy) Set(value string) error {
	*b = sumBy(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(value)), "s"))
	if *b != byNamespace && *b != byBackup {
		return errors.New("snapshots are summed by namespace or by backup")
	}
	return nil
}

// snapshotListing has every item also when it has sums, so that --sum-by only adds to the JSON.
type snapshotListing struct {
	list[holds.Item]
	Groups []holds.Item      `json:"groups,omitempty"`
	Total  protection.Amount `json:"total"`
	Sums   []snapshotSum     `json:"sums,omitempty"`
}

// snapshotSum is the snapshots of one namespace, or those that one backup holds.
type snapshotSum struct {
	// Name is "" for the snapshots that no backup holds.
	Name string `json:"name"`
	protection.Amount
	// Missing says that the backup has no Backup object here.
	Missing bool `json:"missing,omitempty"`
	// Freed are the snapshots that deleting the backup would destroy, as nothing else needs them.
	Freed protection.Amount `json:"freed,omitzero"`
}

func newSnapshotListing(items []holds.Item, by sumBy) snapshotListing {
	listing := snapshotListing{list: newList(items)}
	// A backup's key is its hold id, as a deleted backup's name can be given again.
	sums := map[string]*snapshotSum{}
	count := func(key, name string, item holds.Item) *snapshotSum {
		if sums[key] == nil {
			sums[key] = &snapshotSum{Name: name}
		}
		sums[key].Add(item.Bytes)
		return sums[key]
	}
	for _, item := range items {
		listing.Total.Add(item.Bytes)
		switch {
		case by == byNamespace:
			count(item.Namespace, item.Namespace, item)
		case by == byBackup && len(item.Holds) == 0:
			count("", "", item)
		case by == byBackup:
			for _, hold := range item.Holds {
				sum := count(hold.ID, hold.Backup, item)
				sum.Missing = hold.Missing
				if len(item.Holds) == 1 && len(item.BoundTo) == 0 && item.Policy == holds.Delete {
					sum.Freed.Add(item.Bytes)
				}
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(sums)) {
		listing.Sums = append(listing.Sums, *sums[key])
	}
	slices.SortStableFunc(listing.Sums, func(a, b snapshotSum) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name)) })
	return listing
}

func sumsTable(sums []snapshotSum, by sumBy) *table {
	rows := &table{header: []string{"NAMESPACE", "SNAPSHOTS", "SIZE"}, empty: "No snapshots."}
	if by == byBackup {
		rows.header = []string{"BACKUP", "SNAPSHOTS", "SIZE", "ITS DELETION FREES"}
	}
	for _, sum := range sums {
		switch count := strconv.Itoa(sum.Count); {
		case by == byNamespace:
			rows.add(sum.Name, count, sum.Size())
		case sum.Name == "":
			rows.add("(no backup)", count, sum.Size(), "")
		case sum.Missing:
			rows.add(sum.Name+" (missing)", count, sum.Size(), sum.Freed.Size())
		default:
			rows.add(sum.Name, count, sum.Size(), sum.Freed.Size())
		}
	}
	return rows
}

// withTotals ends a table of snapshots, or of their sums.
type withTotals struct {
	rows    fmt.Stringer
	listing snapshotListing
}

func (t withTotals) String() string {
	if len(t.listing.Items)+len(t.listing.Groups) == 0 {
		return t.rows.String()
	}
	var held, orphaned protection.Amount
	withoutSize, inSums := 0, 0
	for _, item := range t.listing.Items {
		if len(item.Holds) > 0 {
			held.Add(item.Bytes)
		}
		if item.State == holds.StateOrphaned {
			orphaned.Add(item.Bytes)
		}
		if item.Bytes == 0 {
			withoutSize++
		}
	}
	for _, sum := range t.listing.Sums {
		inSums += sum.Count
	}
	total := fmt.Sprintf("Total: %d snapshot(s), %s. Held by backups: %d, %s.", t.listing.Total.Count, t.listing.Total.Size(), held.Count, held.Size())
	if orphaned.Count > 0 {
		total += fmt.Sprintf(" Of those, by missing backups: %d, %s.", orphaned.Count, orphaned.Size())
	}
	lines := []string{"", total}
	if inSums > t.listing.Total.Count {
		lines = append(lines, "A snapshot that several backups hold is in the row of each, and once in the total.")
	}
	if len(t.listing.Groups) > 0 {
		lines = append(lines, "A group counts by its members. Storage frees them only all together.")
	}
	if withoutSize > 0 {
		lines = append(lines, fmt.Sprintf("The driver gives no size for %d of them.", withoutSize))
	}
	return t.rows.String() + paragraph(append(lines, "Sizes are nominal: what a restore needs, and not what storage uses or bills."))
}
