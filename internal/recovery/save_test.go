package recovery

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/holdfast-dev/holdfast/internal/kube"
	"github.com/holdfast-dev/holdfast/pkg/trash"
)

func TestNoWindowEndsWhileARecoveryRuns(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	for name, c := range map[string]struct {
		left, want time.Duration
		asked      []string
		notBegun   bool
	}{
		"it is about to":            {left: 5 * time.Minute, want: 65 * time.Minute},
		"it has ended":              {left: -time.Hour, want: time.Hour},
		"there is time":             {left: 2 * time.Hour, want: 2 * time.Hour},
		"a short one has not begun": {left: 5 * time.Minute, want: 65 * time.Minute, notBegun: true},
		"another claim is named":    {left: 5 * time.Minute, want: 5 * time.Minute, asked: []string{"cache"}},
	} {
		t.Run(name, func(t *testing.T) {
			volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeReleased}}
			volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: "shop", Name: "orders", UID: "gone"}
			volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
			stored := trash.Marks{Policy: corev1.PersistentVolumeReclaimDelete, Claim: trash.ClaimNotes{UID: "gone"}, Deadline: now.Add(c.left)}
			if c.notBegun {
				stored.Deadline, stored.Window.Duration = time.Time{}, c.left
			}
			stored.Write(volume)
			r := &Recoverer{Client: fake.NewClientBuilder().WithScheme(kube.NewScheme()).WithObjects(volume).Build(), Say: t.Logf}

			require.NoError(t, r.SaveVolumes(t.Context(), Request{Namespace: "shop", Wish: named(c.asked...)}, time.Hour))
			require.NoError(t, r.Client.Get(t.Context(), client.ObjectKeyFromObject(volume), volume))
			marks, err := trash.Read(volume)
			require.NoError(t, err)
			require.WithinDuration(t, now.Add(c.want), marks.Deadline, time.Minute)
		})
	}
}
