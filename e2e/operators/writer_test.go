//go:build peers

package operators

import (
	"bufio"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

// writer commits about 20 rows a second until the test ends, and connects again whenever it has to.
type writer struct {
	db   *database
	lock sync.Mutex
	ids  []string
}

func startWriter(db *database) *writer {
	w := &writer{db: db}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		wait.UntilWithContext(db.T.Context(), w.writeUntilCutOff, time.Second)
	}()
	db.T.Cleanup(func() { <-ended })
	return w
}

// writeUntilCutOff reports no error: the database is often away, and awaitMore notices if it stays so.
func (w *writer) writeUntilCutOff(ctx context.Context) {
	command, err := w.db.psql(ctx, "db-rw")
	if err != nil {
		return
	}
	// psql prints a statement's row only after its commit.
	command.Stdin = strings.NewReader(`INSERT INTO orders DEFAULT VALUES RETURNING id \watch 0.05` + "\n")
	printed, err := command.StdoutPipe()
	if err != nil || command.Start() != nil {
		return
	}
	// A pod's network can go before its connections are closed, and psql would then wait for minutes.
	const patience = 15 * time.Second
	hangUp := time.AfterFunc(patience, func() { _ = command.Process.Kill() })
	defer hangUp.Stop()
	for lines := bufio.NewScanner(printed); lines.Scan(); hangUp.Reset(patience) {
		w.lock.Lock()
		w.ids = append(w.ids, strings.Fields(lines.Text())...)
		w.lock.Unlock()
	}
	_ = command.Wait()
}

// acknowledged returns the rows that the database has confirmed so far, in order.
func (w *writer) acknowledged() []string {
	w.lock.Lock()
	defer w.lock.Unlock()
	return slices.Clone(w.ids)
}

func (w *writer) awaitMore() {
	w.db.T.Helper()
	had := len(w.acknowledged())
	story.Eventually(w.db.T, func(t require.TestingT) { require.Greater(t, len(w.acknowledged()), had+20) })
}
