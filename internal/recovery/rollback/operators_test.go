package rollback

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// operate makes claims that a Cluster controls.
func (w *world) operate(cluster string, claims ...string) *world {
	for _, name := range claims {
		w.create(name).live[name].OwnerReferences = []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Cluster", Name: cluster, Controller: new(true)}}
	}
	return w
}

func TestAnOperatorsClaimsGoBackTogether(t *testing.T) {
	w := shop().operate("pg", "pg-1", "pg-2").operate("other", "other-1").backUp("monday")
	plan, err := w.plan(ofBackup("monday", "pg-1"))
	require.NoError(t, err)
	require.Equal(t, []string{"pg-1", "pg-2"}, plan.names())

	// A replica that kept today's bytes would be the furthest ahead, and be promoted.
	plan, err = w.operate("pg", "pg-3").plan(ofBackup("monday"))
	require.NoError(t, err)
	require.Equal(t, Refused, plan.Result)
	require.Contains(t, strings.Join(plan.Problems, "\n"), "PVC pg-3 belongs to the same pod, StatefulSet, group or custom resource as pg-1")
}
