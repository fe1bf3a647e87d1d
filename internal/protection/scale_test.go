package protection

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func shopWithClaims(count int) (facts Facts, names []string) {
	facts = shopWith()
	facts.Claims = nil
	for i := range count {
		names = append(names, fmt.Sprintf("data-postgres-replica-%d", i))
		facts.Claims = append(facts.Claims, claimOf(names[i]))
	}
	return facts, names
}

func liveHeap() uint64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// The controller keeps a digest of every backup that it has read, so one must not keep the backup's claims alive.
func TestAFurtherBackupCostsAFewBytesAClaim(t *testing.T) {
	const claims, backups = 10_000, 3
	for cover, most := range map[string]int64{"": 128, ":data-mover": 4} {
		facts, words := shopWithClaims(claims)
		for i := range words {
			words[i] += cover
		}
		add := func(i int) {
			facts.addBackup(append([]string{fmt.Sprint("nightly-", i)}, words...), now.Add(-time.Duration(i)*day))
			facts.Backups[i].Digest.ShareWith(facts.Backups[0].Digest)
			facts.Contents = nil
		}
		add(0)
		before := liveHeap()
		for i := range backups {
			add(i + 1)
		}
		perClaim := (int64(liveHeap()) - int64(before)) / (claims * backups)
		t.Logf("%d bytes for each claim%s of each backup", perClaim, cover)
		require.Less(t, perClaim, most)
		runtime.KeepAlive(facts)
		runtime.KeepAlive(words)
	}
}

func BenchmarkALookAt10000Claims(b *testing.B) {
	facts, names := shopWithClaims(10_000)
	facts.addBackup(append([]string{"nightly"}, names...), now)
	b.ReportAllocs()
	for b.Loop() {
		require.Equal(b, "whole nightly", Assess(facts)[0].summary())
	}
}
