package holds

import (
	"context"
	"strconv"
	"sync"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v6/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// longestLag is how long a watch gets to tell of a change that is known to have happened. Then the contents are listed again.
const longestLag = 5 * time.Second

// contentWatch keeps an index of the cluster's contents. The API server cannot select them by handle or by hold,
// so without one each question about a snapshot costs a list of them all.
type contentWatch struct {
	client client.WithWatch
	// turn lets one caller at a time wait for the watch, or list.
	turn sync.Mutex

	mutex sync.Mutex
	// expected is the newest resourceVersion that any content is known to have had.
	expected uint64
	current  *followedIndex
}

// followedIndex is an index and the watch that updates it.
type followedIndex struct {
	*index
	moved chan struct{}
	// ended is closed when the watch has stopped for good.
	ended <-chan struct{}
	stop  func()
}

// expect makes later looks wait until the index has got to a version of a content. A nil contentWatch takes no note.
func (w *contentWatch) expect(object client.Object) {
	if _, isContent := object.(*Content); w == nil || !isContent {
		return
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.expected = max(w.expected, versionOf(object.GetResourceVersion()))
}

// look calls read with an index that is no older than any content that was expected. A watch tells of changes in
// their order, so the index then has all that a list at the time of that write would have had. read must not wait.
func (w *contentWatch) look(ctx context.Context, read func(*index)) error {
	w.mutex.Lock()
	wanted := w.expected
	w.mutex.Unlock()

	w.turn.Lock()
	defer w.turn.Unlock()
	if !w.reaches(ctx, wanted) {
		if err := w.startAgain(ctx); err != nil {
			return err
		}
	}
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.expected == wanted {
		// A list is new enough whatever its version, which is lower if etcd was restored.
		w.expected = min(wanted, w.current.version)
	}
	read(w.current.index)
	return nil
}

func (w *contentWatch) reaches(ctx context.Context, version uint64) bool {
	if w.current == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, longestLag)
	defer cancel()
	for {
		select {
		case <-w.current.ended:
			return false
		default:
		}
		w.mutex.Lock()
		reached := w.current.version >= version
		w.mutex.Unlock()
		if reached {
			return true
		}
		select {
		case <-w.current.moved:
		case <-w.current.ended:
		case <-ctx.Done():
			return false
		}
	}
}

// startAgain lists the contents, and watches them until ctx ends.
func (w *contentWatch) startAgain(ctx context.Context) error {
	if w.current != nil {
		w.current.stop()
		w.current = nil
	}
	listed, err := listIndex(ctx, w.client)
	if err != nil {
		return err
	}
	watching, stop := context.WithCancel(ctx)
	w.current = &followedIndex{index: listed, moved: make(chan struct{}, 1), ended: watching.Done(), stop: stop}
	if listed.version == 0 {
		// A cluster without the CRD has nothing to watch.
		stop()
		return nil
	}
	// A watch that ends is not resumed. The API server may have restarted on a restored etcd, whose versions say nothing of the old ones.
	from := &metav1.ListOptions{ResourceVersion: strconv.FormatUint(listed.version, 10)}
	watcher, err := w.client.Watch(watching, &snapshotv1.VolumeSnapshotContentList{}, &client.ListOptions{Raw: from})
	if err != nil {
		// The list serves this once.
		stop()
		return nil
	}
	context.AfterFunc(watching, watcher.Stop)
	go w.follow(w.current, watcher)
	return nil
}

func (w *contentWatch) follow(followed *followedIndex, watcher watch.Interface) {
	defer followed.stop()
	for event := range watcher.ResultChan() {
		content, isContent := event.Object.(*Content)
		if !isContent {
			return
		}
		content.ManagedFields = nil
		w.mutex.Lock()
		if event.Type == watch.Deleted {
			followed.remove(content.Name)
		} else {
			followed.put(content)
		}
		followed.version = versionOf(content.ResourceVersion)
		w.mutex.Unlock()
		select {
		case followed.moved <- struct{}{}:
		default:
		}
	}
}
