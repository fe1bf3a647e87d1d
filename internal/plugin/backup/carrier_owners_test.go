package backup

import (
	"crypto/rand"
	"fmt"
	"testing"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/internal/plugin"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

func TestAFullCarrierGivesUpOwnersBeforeSnapshots(t *testing.T) {
	var recorded []records.Snapshot
	for i := range 100 {
		snapshot := records.Snapshot{Name: fmt.Sprint("nightly-", i), Storage: records.Storage{Driver: "lab", Handle: fmt.Sprint(i), Policy: "Delete"}}
		for range 1200 {
			snapshot.Owners = append(snapshot.Owners, metav1.OwnerReference{UID: types.UID(rand.Text())})
		}
		recorded = append(recorded, snapshot)
	}
	log, logged := logtest.NewNullLogger()
	s := &Session{Host: &plugin.Host{Log: log}, identity: records.Identity{ID: "id", Name: "nightly"}}
	carrier := &unstructured.Unstructured{Object: map[string]any{}}
	require.NoError(t, s.writeSnapshotRecords(carrier, recorded))

	read, _, err := records.ReadCarrier(carrier, nil)
	require.NoError(t, err)
	require.Equal(t, len(recorded), len(read))
	require.Len(t, logged.Entries, 1)
	require.Contains(t, logged.LastEntry().Message, "are in this backup without their owners")
}
