package records

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func memberRecord() Snapshot {
	storage := *claimRecord().Storage
	storage.Group = &Group{
		Handle: "group-1", Members: []string{storage.Handle, "snap-wal"}, Content: "groupsnapcontent-1", Class: "rbd", Policy: "Delete",
		DeletionSecret: &corev1.SecretReference{Namespace: "ceph", Name: "storage"},
	}
	source := GroupSource{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"tier": "db"}}}
	return Snapshot{Name: "snapshot-1", Storage: storage, MemberOf: &GroupSnapshot{Name: "monday", Labels: map[string]string{"keep": "yes"}, Source: source}}
}

// Backups outlive releases, so the sample never changes.
func TestAGroupsMemberIsWrittenAndRead(t *testing.T) {
	written, err := seal(nightly, memberRecord())
	require.NoError(t, err)
	sample, err := os.ReadFile("testdata/v1-group-member.json")
	require.NoError(t, err)
	require.Equal(t, strings.TrimSpace(string(sample)), written)

	sealed, err := parseEnvelope(string(sample))
	require.NoError(t, err)
	read, err := unseal[Snapshot](sealed)
	require.NoError(t, err)
	require.Equal(t, memberRecord(), read)
	require.NoError(t, read.Storage.validate())
}

func TestAGroupWithoutItsMembersIsDamaged(t *testing.T) {
	storage := memberRecord().Storage
	storage.Group.Members = nil
	require.ErrorIs(t, storage.validate(), ErrDamaged)
}
