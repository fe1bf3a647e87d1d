package overrides

import (
	"slices"

	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// IgnoresOwners reports whether an object's ignore-fields keep it from getting its owners back on restore.
// A list that does not parse is reported by ParseEdits. It may have been meant for the owners, so it keeps them away too.
func IgnoresOwners(annotations map[string]string) bool {
	ignored, err := parsePointers(annotations[keys.IgnoreFields])
	return err != nil || slices.ContainsFunc(ignored, pointer{"metadata", "ownerReferences"}.overlaps)
}
