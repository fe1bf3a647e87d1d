package backup

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOtherClaimsWaitWhileAPodIsBetweenItsHooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue aheadQueue
		var started atomic.Int32
		afterAdding := func() int32 {
			queue.add(func() { started.Add(1) })
			synctest.Wait()
			return started.Load()
		}
		require.EqualValues(t, 1, afterAdding())
		require.True(t, queue.expectHooks(boundClaim("data")))
		require.False(t, queue.expectHooks(boundClaim("log")))
		require.EqualValues(t, 1, afterAdding())
		queue.endTurn(boundClaim("data"))
		require.EqualValues(t, 1, afterAdding(), "the pod has another claim")
		queue.endTurn(boundClaim("log"))
		queue.startWaiting()
		require.EqualValues(t, 4, afterAdding())
	})
}

func TestACutIsFinishedAfterThePostHookAndBeforeTheBackupEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFinishing()
		var first, second atomic.Bool
		f.later("shop", "first", func() { first.Store(true) })
		synctest.Wait()
		require.False(t, first.Load())
		time.Sleep(2 * thawsWithin)
		require.True(t, first.Load(), "a long backup keeps no VolumeSnapshots about")

		asked := time.Now()
		f.later("shop", "second", func() { second.Store(true) })
		require.True(t, f.await("shop", "second"))
		require.True(t, second.Load())
		require.Zero(t, time.Since(asked))
		require.False(t, f.await("bank", "second"))
	})
}
