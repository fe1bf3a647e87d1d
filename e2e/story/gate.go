package story

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// Gate keeps one kind of request waiting in the API server, so that a fault lands at a known step.
// The API server lets a request through after 30 seconds.
type Gate struct {
	// Open lets this request and all later ones through.
	Open func()

	space   *Space
	reached atomic.Bool
}

// NewGate stops an operation on a resource in the namespace, and returns once it is in force.
func (s *Space) NewGate(operation admissionv1.OperationType, resource string) *Gate {
	s.T.Helper()
	opened := make(chan struct{})
	gate := &Gate{space: s, Open: sync.OnceFunc(func() { close(opened) })}
	s.intercept(operation, resource, func(ctx context.Context, _ admission.Request) admission.Response {
		gate.reached.Store(true)
		select {
		case <-opened:
		case <-ctx.Done():
		}
		return admission.Allowed("")
	})
	s.T.Cleanup(gate.Open)
	return gate
}

// AwaitRequest waits until a request has reached the gate.
func (g *Gate) AwaitRequest() {
	g.space.T.Helper()
	Eventually(g.space.T, func(t require.TestingT) { require.True(t, g.reached.Load(), "no request has reached the gate") })
}
