package holds_test

import (
	"context"
	"testing"
	"testing/synctest"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/holdfast-dev/holdfast/pkg/holds"
)

// watchedCluster is the model's cluster with a watch that tells of changes at each of the Ledger's writes, and no sooner.
type watchedCluster struct {
	connection
	events *watch.RaceFreeFakeWatcher
	told   map[string]*holds.Content
	// silent keeps the watch from telling anything.
	silent bool
	lists  int
}

func inWatchedCluster(t *testing.T, test func(*testing.T, *watchedCluster, *holds.Ledger)) {
	useModelGroups(t)
	synctest.Test(t, func(t *testing.T) {
		c := &watchedCluster{connection: connection{cluster: newCluster(1), alive: func() bool { return true }}}
		test(t, c, holds.NewWatchingLedger(c, 1))
	})
}

func (c *watchedCluster) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if _, ofContents := list.(*snapshotv1.VolumeSnapshotContentList); ofContents {
		c.lists++
		c.events, c.told = watch.NewRaceFreeFake(), map[string]*holds.Content{}
		for _, content := range c.contentList {
			c.told[content.Name] = content.DeepCopy()
		}
	}
	return c.connection.List(ctx, list, options...)
}

func (c *watchedCluster) Watch(context.Context, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
	return c.events, nil
}

func (c *watchedCluster) Patch(ctx context.Context, object client.Object, patch client.Patch, options ...client.PatchOption) error {
	// Whatever others have changed came before this write.
	c.tell()
	defer c.tell()
	return c.connection.Patch(ctx, object, patch, options...)
}

// Delete reaches storage at once. Otherwise the Ledger's next round could still put a mistake right.
func (c *watchedCluster) Delete(ctx context.Context, object client.Object, options ...client.DeleteOption) error {
	err := c.connection.Delete(ctx, object, options...)
	for chores := c.chores(); len(chores) > 0; chores = c.chores() {
		chores[0]()
	}
	return err
}

func (c *watchedCluster) tell() {
	for _, content := range c.contentList {
		if was := c.told[content.Name]; c.events != nil && !c.silent && (was == nil || was.ResourceVersion != content.ResourceVersion) {
			c.told[content.Name] = content.DeepCopy()
			c.events.Modify(content.DeepCopy())
		}
	}
}

// leaveCut adds a content that a backup has cut and released, and that nothing needs.
func (c *watchedCluster) leaveCut(handle string) *holds.Content {
	content := c.addContent("cut-"+handle, handle, holds.Retain)
	content.Labels = map[string]string{"holdfast.dev/tracked": "1"}
	content.Annotations = map[string]string{"holdfast.dev/role": "cut", "holdfast.dev/noted-policy": "Delete"}
	content.Spec.VolumeSnapshotRef.UID = c.newUID()
	return content
}

func (c *watchedCluster) addContent(name, handle string, policy snapshotv1.DeletionPolicy) *holds.Content {
	content := &holds.Content{
		ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: []string{holds.ContentFinalizer}},
		Spec: snapshotv1.VolumeSnapshotContentSpec{
			Driver: "model", DeletionPolicy: policy, Source: snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &handle},
			VolumeSnapshotRef: corev1.ObjectReference{Namespace: "shop", Name: name},
		},
		Status: &snapshotv1.VolumeSnapshotContentStatus{SnapshotHandle: &handle},
	}
	c.admit(content)
	c.contentList, c.stored[handle] = append(c.contentList, content), true
	return content
}

func (c *watchedCluster) settle(t *testing.T, ledger *holds.Ledger, handle string) {
	_, err := ledger.Settle(t.Context(), holds.SettleOptions{Only: holds.Among(map[holds.Handle]bool{{Driver: "model", ID: handle}: true})})
	require.NoError(t, err)
}

func TestAContentThatTheWatchHasNotToldOfStillCounts(t *testing.T) {
	for name, silent := range map[string]bool{"a watch that is behind": false, "a watch that is stuck": true} {
		t.Run(name, func(t *testing.T) {
			inWatchedCluster(t, func(t *testing.T, c *watchedCluster, ledger *holds.Ledger) {
				c.silent = silent
				c.leaveCut("wanted")
				c.leaveCut("spare")
				_, err := ledger.Overview(t.Context())
				require.NoError(t, err)
				// A person makes it. It has no marks, and nobody writes to the other content.
				c.addContent("by-hand", "wanted", holds.Retain)

				c.settle(t, ledger, "wanted")
				require.True(t, c.stored["wanted"])
				c.settle(t, ledger, "spare")
				require.False(t, c.stored["spare"])
			})
		})
	}
}

func TestAHoldProtectsAContentThatTheWatchHasNotToldOf(t *testing.T) {
	inWatchedCluster(t, func(t *testing.T, c *watchedCluster, ledger *holds.Ledger) {
		own := c.addContent("own", "shared", holds.Delete)
		_, err := ledger.Overview(t.Context())
		require.NoError(t, err)
		other := c.addContent("by-hand", "shared", holds.Delete)

		require.NoError(t, ledger.Hold(t.Context(), holds.Hold{ID: "id", Backup: "velero/nightly"}, []*holds.Content{own.DeepCopy()})[0])
		require.Equal(t, holds.Retain, other.Spec.DeletionPolicy)
	})
}

func TestAWatchingLedgerListsTheContentsOnce(t *testing.T) {
	inWatchedCluster(t, func(t *testing.T, c *watchedCluster, ledger *holds.Ledger) {
		handles := []string{"a", "b", "c", "d"}
		for _, handle := range handles {
			hold := holds.Hold{ID: "id", Backup: "velero/nightly"}
			require.NoError(t, ledger.Hold(t.Context(), hold, []*holds.Content{c.addContent(handle, handle, holds.Delete).DeepCopy()})[0])
			c.settle(t, ledger, handle)
		}
		overview, err := ledger.Overview(t.Context())
		require.NoError(t, err)
		require.Equal(t, map[holds.Hold]int{{ID: "id", Backup: "velero/nightly"}: len(handles)}, overview.Holds)
		require.Empty(t, overview.Unsettled)
		require.Equal(t, 1, c.lists)

		c.events.Error(&metav1.Status{Code: 410, Reason: metav1.StatusReasonExpired})
		synctest.Wait()
		c.leaveCut("missed")
		overview, err = ledger.Overview(t.Context())
		require.NoError(t, err)
		require.Equal(t, map[holds.Handle]bool{{Driver: "model", ID: "missed"}: true}, overview.Unsettled, "a watch that has ended is not believed")
	})
}

func TestOnlyARaisedRevisionIsNoNews(t *testing.T) {
	was := &holds.Content{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7", Annotations: map[string]string{"holdfast.dev/revision": "1"}}}
	is := was.DeepCopy()
	is.ResourceVersion, is.Annotations["holdfast.dev/revision"] = "8", "2"
	require.True(t, holds.OnlyRevised(was, is))
	is.Spec.DeletionPolicy = holds.Retain
	require.False(t, holds.OnlyRevised(was, is))
}
