package backup

import (
	"sync"
	"time"

	"github.com/holdfast-dev/holdfast/internal/kube"
)

// thawsWithin is how soon after a cut its pod's post hook has usually run. No plugin is told of that.
const thawsWithin = time.Second

// finishing removes the VolumeSnapshots of cuts that were taken between hooks, once their pods no longer wait.
// Each has an operation, so Velero asks for it before the backup ends.
type finishing struct {
	// jobs has the operations' ends, by the name of the VolumeSnapshot or the VolumeGroupSnapshot.
	jobs kube.SyncMap[string, chan struct{}]
	// itemsDone is closed by hurry, when Velero first asks for an operation.
	itemsDone chan struct{}
	hurry     func()
}

func newFinishing() *finishing {
	itemsDone := make(chan struct{})
	return &finishing{itemsDone: itemsDone, hurry: sync.OnceFunc(func() { close(itemsDone) })}
}

func (f *finishing) later(namespace, name string, finish func()) {
	done := make(chan struct{})
	f.jobs.Store(namespace+"/"+name, done)
	go func() {
		defer close(done)
		select {
		case <-time.After(thawsWithin):
		case <-f.itemsDone:
		}
		finish()
	}()
}

// await returns false at once for a cut that is still uploading, or that another process took.
func (f *finishing) await(namespace, name string) bool {
	f.hurry()
	done, known := f.jobs.Load(namespace + "/" + name)
	if known {
		<-done
	}
	return known
}
