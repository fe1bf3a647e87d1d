//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/holdfast-dev/holdfast/e2e/story"
)

// processesOf returns the lab's processes of a program.
func processesOf(cluster *story.Cluster, program string) []procfs.Proc {
	all, _ := procfs.AllProcs()
	return slices.DeleteFunc(all, func(process procfs.Proc) bool {
		executable, _ := process.Executable()
		folder, _ := process.Cwd()
		return executable != cluster.Lab.Tools.Programs[program] || folder != cluster.Lab.Dir
	})
}

// peakMemory returns the most memory, in MiB, that one of the lab's processes of a program used during work.
func peakMemory(cluster *story.Cluster, program string, work func()) float64 {
	done, peak := make(chan struct{}), make(chan float64)
	go func() {
		most := 0.0
		for finished := false; !finished; {
			select {
			case <-done:
				finished = true
			case <-time.After(200 * time.Millisecond):
			}
			for _, process := range processesOf(cluster, program) {
				status, _ := process.NewStatus()
				most = max(most, float64(status.VmHWM)/(1<<20))
			}
		}
		peak <- most
	}()
	work()
	close(done)
	return <-peak
}

// cpuByProgram returns the seconds that the machine's programs have used. Velero's plugins count apart, once they have ended.
func cpuByProgram() map[string]float64 {
	const ticksPerSecond = 100
	used := map[string]float64{}
	all, _ := procfs.AllProcs()
	for _, process := range all {
		stat, _ := process.Stat()
		if stat.VSize == 0 {
			continue // A thread of the kernel.
		}
		used[stat.Comm] += stat.CPUTime()
		used["children of "+stat.Comm] += float64(stat.CUTime+stat.CSTime) / ticksPerSecond
	}
	return used
}

func showCPU(step string, before map[string]float64) {
	used := cpuByProgram()
	for program := range used {
		used[program] -= before[program]
	}
	fmt.Printf("    CPU seconds, %s:", step)
	for _, program := range slices.SortedFunc(maps.Keys(used), func(a, b string) int { return cmp.Compare(used[b], used[a]) }) {
		if used[program] >= 0.05 {
			fmt.Printf(" %s %.2f,", program, used[program])
		}
	}
	fmt.Println()
}
