package swap

import (
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func controlledBy(apiVersion, kind, name string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: name, Controller: new(true)}}
}

func TestAnOperatorGetsNoClaimBackUntilAllOfItsOldOnesHaveGone(t *testing.T) {
	cluster, set := controlledBy("example.com/v1", "Cluster", "db"), controlledBy("apps/v1", "StatefulSet", "db")
	for name, c := range map[string]struct {
		owners, noted, ofOther []metav1.OwnerReference
		otherIsNew             bool
		want                   action
	}{
		"the primary's claim is still going": {owners: cluster, ofOther: cluster, want: wait},
		"and this is a second run":           {noted: cluster, ofOther: cluster, want: wait},
		"it has been made again":             {owners: cluster, ofOther: cluster, otherIsNew: true, want: createClaim},
		"it is another database's":           {owners: cluster, ofOther: controlledBy("example.com/v1", "Cluster", "other"), want: createClaim},
		"a StatefulSet would not wait":       {owners: set, ofOther: set, want: createClaim},
		"neither has an owner":               {want: createClaim},
	} {
		t.Run(name, func(t *testing.T) {
			other := pendingClaim("db-1", "other")
			other.OwnerReferences = c.ofOther
			if !c.otherIsNew {
				other.DeletionTimestamp = &metav1.Time{}
			}
			f := facts{Swap: &Swap{Claim: pendingClaim("db-2", ""), Volume: volumeInTrash("db-2"), notedOwners: c.noted}, wanted: volumeInTrash("db-2")}
			f.Claim.OwnerReferences, f.swapped = c.owners, []*corev1.PersistentVolumeClaim{other}
			f.wanted.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "db-2"}
			f.writeNote(f.wanted)
			require.Equal(t, c.want, decide(f).action)
		})
	}
}

func TestAPrimarysClaimsAreMadeFirst(t *testing.T) {
	swapOf := func(cluster, name, role string) *Swap {
		s := &Swap{Claim: pendingClaim(name, ""), Volume: volumeInTrash(name)}
		s.Claim.OwnerReferences, s.Claim.Labels = controlledBy("example.com/v1", "Cluster", cluster), map[string]string{"example.com/instanceRole": role}
		return s
	}
	next := func(s *Swap, alsoMissing ...*Swap) action {
		f := facts{Swap: s, wanted: s.Volume.DeepCopy(), missing: append(alsoMissing, s)}
		f.wanted.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: s.Claim.Name}
		f.writeNote(f.wanted)
		return decide(f).action
	}
	primary, log, replica := swapOf("db", "db-2", "primary"), swapOf("db", "db-2-wal", "primary"), swapOf("db", "db-1", "replica")
	require.Equal(t, wait, next(replica, log))
	require.Equal(t, createClaim, next(primary, log, replica))
	require.Equal(t, createClaim, next(replica, swapOf("db", "db-3", "replica"), swapOf("other", "other-1", "primary")))
}

func TestAPrimarysPodIsDeletedLast(t *testing.T) {
	f := facts{pods: []corev1.Pod{podOn("db-1", "node", "db-1"), podOn("db-2", "node", "db-2")}}
	primary, replica := pendingClaim("db-1", ""), pendingClaim("db-2", "")
	primary.Labels, replica.Labels = map[string]string{"role": "primary"}, map[string]string{"role": "replica"}
	require.Equal(t, deletePods, f.letGo(primary).action)
	require.Less(t, f.letGo(replica).stage, f.letGo(primary).stage)
}
