package retention

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// annotatedWorld has a Namespace whose annotations can change.
type annotatedWorld struct {
	*world
	annotations map[string]string
}

func (w *annotatedWorld) namespaceAnnotations(context.Context, string) (map[string]string, error) {
	return w.annotations, nil
}

func TestAResyncSparesTheClaimsUntilSomethingCouldChangeAVerdict(t *testing.T) {
	m := newModel(t, 1)
	m.start()
	store := &annotatedWorld{world: m.world}
	m.controller.store = store
	m.makeOrScale("db")
	m.settle()
	rests := func() bool {
		_, rests := m.controller.stillRests(t.Context(), "shop")
		return rests
	}
	require.True(t, rests())

	store.annotations = map[string]string{"holdfast.dev/mode": "unmanaged"}
	require.False(t, rests(), "no event tells of that")
	store.annotations = nil
	m.controller.rests.disturb("shop")
	require.False(t, rests())

	m.settle()
	deadline := m.clock.Now().Add(time.Second)
	m.controller.rests.of("shop").deadline = deadline
	next, _ := m.controller.stillRests(t.Context(), "shop")
	require.Equal(t, deadline, next)
	m.clock.SetTime(deadline)
	require.False(t, rests())

	m.deleteSet("db", false)
	m.settle()
	require.False(t, rests(), "a departed set is yet to be forgotten")
}
