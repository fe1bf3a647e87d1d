package records

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/holdfast-dev/holdfast/pkg/keys"
)

// Backups outlive releases, so the sample never changes.
func TestASnapshotsOwnersAreWrittenAndRead(t *testing.T) {
	want := []Snapshot{{
		Name: "nightly", UID: "8d0c6a52", Storage: *claimRecord().Storage,
		Owners: []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Database", Name: "main", UID: "41f7be09", Controller: new(true)}},
	}}
	sample, err := os.ReadFile("testdata/v1-carrier-owners.json")
	require.NoError(t, err)
	written := &unstructured.Unstructured{Object: map[string]any{}}
	require.NoError(t, WriteCarrier(written, nightly, want))
	require.Contains(t, written.Object[keys.Records], `"version":1,`, "a reader that knows nothing of owners still opens it")

	for _, carrier := range []*unstructured.Unstructured{written, {Object: map[string]any{keys.Records: strings.TrimSpace(string(sample))}}} {
		read, _, err := ReadCarrier(carrier, synced(nightly))
		require.NoError(t, err)
		require.Equal(t, want, read)
	}
}
