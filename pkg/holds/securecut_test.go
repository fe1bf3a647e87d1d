package holds_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

const (
	beingCreated = "snapshot.storage.kubernetes.io/volumesnapshot-being-created"
	beingDeleted = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"
)

var (
	nightly = holds.Hold{ID: "11111111-2222-3333-4444-555555555555", Backup: "velero/nightly"}
	orders  = types.NamespacedName{Namespace: "shop", Name: "orders"}
)

// holdCut adds a cut that nightly holds, and returns the cluster's own copy of its content.
func (c *watchedCluster) holdCut(t *testing.T, ledger *holds.Ledger, claim types.NamespacedName, handle string) (*holds.Content, records.Storage) {
	content := c.addContent("cut-"+handle, handle, holds.Delete)
	content.Spec.Source.VolumeHandle, content.Spec.Source.SnapshotHandle = new("volume"), nil
	snapshot := &content.Spec.VolumeSnapshotRef
	snapshot.Namespace, snapshot.Name, snapshot.UID = claim.Namespace, holds.CutGenerateName(nightly.ID)+handle, c.newUID()
	require.NoError(t, ledger.HoldCut(t.Context(), nightly, content.DeepCopy(), claim.Name))
	record := holds.Describe(content, "cluster")
	record.Cut = true
	return content, record
}

// A mishap is what a snapshot controller with an old cache does to a held cut's content.
type mishap = func(*watchedCluster, *holds.Content)

func nothingHappens(*watchedCluster, *holds.Content) {}

func annotationsErased(_ *watchedCluster, content *holds.Content) { content.Annotations = nil }

func contentDeleted(c *watchedCluster, content *holds.Content) {
	c.contentList = slices.DeleteFunc(c.contentList, func(other *holds.Content) bool { return other == content })
}

func deletedAsIfUnfinished(_ *watchedCluster, content *holds.Content) {
	content.Annotations, content.DeletionTimestamp = map[string]string{beingCreated: "yes"}, new(metav1.Now())
}

func TestACutKeepsItsHoldAndItsName(t *testing.T) {
	for name, test := range map[string]struct {
		mishap mishap
		holder holds.Role
	}{
		"untouched":                   {nothingHappens, holds.RoleCut},
		"erased":                      {annotationsErased, holds.RoleCut},
		"deleted":                     {contentDeleted, holds.RoleAnchor},
		"deleted, and still creating": {deletedAsIfUnfinished, holds.RoleAnchor},
	} {
		t.Run(name, func(t *testing.T) {
			inWatchedCluster(t, func(t *testing.T, c *watchedCluster, ledger *holds.Ledger) {
				own, record := c.holdCut(t, ledger, orders, "snap")
				test.mishap(c, own)
				require.NoError(t, ledger.SecureCut(t.Context(), nightly, record, orders))
				require.Zero(t, c.lists)

				staying := slices.DeleteFunc(slices.Clone(c.contentList), func(content *holds.Content) bool { return content.DeletionTimestamp != nil })
				require.Len(t, staying, 1)
				require.Equal(t, test.holder, holds.RoleOf(staying[0]))
				require.Equal(t, []holds.Hold{nightly}, holds.On(staying[0]))
				claim, isCut := holds.CutOf(staying[0])
				require.True(t, isCut)
				require.Equal(t, orders, claim)
				standings, err := ledger.Survey(t.Context(), nil)
				require.NoError(t, err)
				require.Equal(t, "orders", standings[0].Item(nil).Name)
				if own.DeletionTimestamp != nil {
					require.NotContains(t, own.Annotations, beingCreated, "the sidecar would keep it")
					require.Contains(t, own.Annotations, beingDeleted)
				}
			})
		})
	}
}

func TestACutThatIsBeingDestroyedIsNotCalledSecure(t *testing.T) {
	inWatchedCluster(t, func(t *testing.T, c *watchedCluster, ledger *holds.Ledger) {
		own, record := c.holdCut(t, ledger, orders, "snap")
		own.Spec.DeletionPolicy, own.DeletionTimestamp = holds.Delete, new(metav1.Now())
		require.ErrorIs(t, ledger.SecureCut(t.Context(), nightly, record, orders), holds.ErrGoing)
		require.NotContains(t, own.Annotations, beingDeleted)
	})
}
