package retention

import (
	"context"
	"maps"
	"sync"
	"time"
)

// restLog has the namespaces in which a sweep found nothing to do, and no object has changed since. A resync of one
// reads its Namespace, which is not watched, and spares its claims.
type restLog struct {
	mutex      sync.Mutex
	namespaces map[string]*rest
}

// rest has what the verdicts depended on that no event tells of. It counts once it is settled.
type rest struct {
	settled     bool
	annotations map[string]string
	// deadline is the next of any claim, or zero.
	deadline time.Time
}

// begin comes before a sweep reads the cache, so that a change meanwhile voids what it finds.
func (l *restLog) begin(namespace string) *rest {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.namespaces == nil {
		l.namespaces = map[string]*rest{}
	}
	l.namespaces[namespace] = &rest{}
	return l.namespaces[namespace]
}

func (l *restLog) disturb(namespace string) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	delete(l.namespaces, namespace)
}

func (l *restLog) of(namespace string) *rest {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.namespaces[namespace]
}

// stillRests returns the time of a namespace's next look, if a sweep now would find just what the last one did.
func (s *sweeper) stillRests(ctx context.Context, namespace string) (next time.Time, rests bool) {
	last, now := s.rests.of(namespace), s.clock.Now()
	if last == nil || !last.settled || !last.deadline.IsZero() && !now.Before(last.deadline) {
		return time.Time{}, false
	}
	annotations, err := s.store.namespaceAnnotations(ctx, namespace)
	return earlier(last.deadline, now.Add(s.options.ResyncInterval)), err == nil && maps.Equal(annotations, last.annotations)
}
