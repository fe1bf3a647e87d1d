package archive

import (
	"testing"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/records"
)

func TestAMemberCountsAsHeldOnlyWhileItsGroupIsSafe(t *testing.T) {
	recorded := &records.Group{Handle: "group-1"}
	for name, test := range map[string]struct {
		recorded *records.Group
		policy   snapshotv1.DeletionPolicy
		held     bool
	}{
		"the backup holds its group":                      {recorded, holds.Retain, true},
		"the group's content may not be read":             {recorded, "", true},
		"somebody set the group to Delete":                {recorded, holds.Delete, false},
		"an earlier release held only the member":         {nil, holds.Delete, false},
		"it did, and the group has gone":                  {nil, "", false},
		"it did, and somebody made the group Retain then": {nil, holds.Retain, true},
	} {
		t.Run(name, func(t *testing.T) {
			entry := Entry{Handle: "snap-1", Held: true}
			entry.heedGroup(test.recorded, holds.Standing{GroupPolicy: test.policy, Entries: []holds.Entry{{Member: holds.Member{Group: "group-1"}}}})
			require.Equal(t, "group-1", entry.Group)
			require.Equal(t, test.held, !entry.Lost())
		})
	}
}

func TestClaimsThatShareTheGroupLabelBelongTogether(t *testing.T) {
	var workloads Workloads
	for _, name := range []string{"data", "wal", "uploads"} {
		claim := &corev1.PersistentVolumeClaim{}
		claim.Name = name
		if name != "uploads" {
			claim.Labels = map[string]string{"instance": "db-1"}
		}
		workloads.AddClaim(claim, "instance")
	}
	require.Equal(t, [][]string{{"data", "wal"}}, workloads.Groups([]string{"data", "uploads", "wal"}))
}
