package check

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/holdfast-dev/holdfast/internal/recovery/points"
	"github.com/holdfast-dev/holdfast/pkg/holds"
	"github.com/holdfast-dev/holdfast/pkg/keys"
)

func TestARecentCutShowsThatANamespaceHadData(t *testing.T) {
	for name, c := range map[string]struct {
		annotations map[string]string
		age         time.Duration
		want        []string
	}{
		"a cut":                    {map[string]string{keys.Role: string(holds.RoleCut)}, time.Minute, []string{"shop"}},
		"an old cut":               {map[string]string{keys.Role: string(holds.RoleCut)}, points.SettlesAfter, nil},
		"an anchor in its place":   {map[string]string{keys.Role: string(holds.RoleAnchor), keys.Origin: "bank/ledger"}, time.Minute, []string{"bank"}},
		"an anchor from a restore": {map[string]string{keys.Role: string(holds.RoleAnchor)}, time.Minute, nil},
	} {
		content := &holds.Content{ObjectMeta: metav1.ObjectMeta{Annotations: c.annotations, CreationTimestamp: metav1.NewTime(now.Add(-c.age))}}
		content.Spec.VolumeSnapshotRef.Namespace = "shop"
		checker := checkerOf()
		checker.library.Standings = []holds.Standing{{Entries: []holds.Entry{{Content: content}}}}
		require.Equal(t, c.want, checker.namespacesThatHadData(), name)
	}
}
