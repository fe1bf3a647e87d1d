package monitor

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	velerov1 "github.com/vmware-tanzu/velero/pkg/apis/velero/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/holdfast-dev/holdfast/internal/protection"
	"github.com/holdfast-dev/holdfast/internal/velero/archive"
)

// A download that failed is tried again ever more slowly, as each try leaves a DownloadRequest until Velero expires it.
const firstRetry, slowestRetry = 30 * time.Second, time.Hour

type downloader func(context.Context, *velerov1.Backup) (*archive.Contents, error)

// library keeps a digest of each backup that was read, until its Backup goes.
type library struct {
	download downloader
	log      logrus.FieldLogger

	mutex sync.Mutex
	// readings is by UID, as a deleted backup's name can be given again.
	readings map[types.UID]reading
}

// reading has a digest or, after a failure, the time of the next try.
type reading struct {
	digest  protection.Digest
	retryAt time.Time
	wait    time.Duration
}

func newLibrary(download downloader, log logrus.FieldLogger) *library {
	return &library{download: download, log: log, readings: map[types.UID]reading{}}
}

// known joins the backups that there are with what was read of them, and forgets all others.
func (l *library) known(backups []*velerov1.Backup, mayRead bool) []protection.Backup {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	var joined []protection.Backup
	kept := map[types.UID]reading{}
	for _, backup := range backups {
		read, tried := l.readings[backup.UID]
		if tried {
			kept[backup.UID] = read
		}
		joined = append(joined, protection.Backup{Backup: backup, Digest: read.digest, Unreadable: !mayRead || tried && read.digest == nil})
	}
	l.readings = kept
	return joined
}

func (l *library) dueForRetry(failed []*velerov1.Backup, now time.Time) []*velerov1.Backup {
	var due []*velerov1.Backup
	for _, backup := range failed {
		if l.get(backup).isDue(now) {
			due = append(due, backup)
		}
	}
	return due
}

func (r reading) isDue(now time.Time) bool { return r.digest == nil && !now.Before(r.retryAt) }

func (l *library) get(backup *velerov1.Backup) reading {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.readings[backup.UID]
}

// read downloads one backup at a time, to bound memory. One that several namespaces asked for is read once.
func (l *library) read(ctx context.Context, wanted []*velerov1.Backup, clock clock.PassiveClock) {
	for _, backup := range wanted {
		read := l.get(backup)
		if !read.isDue(clock.Now()) {
			continue
		}
		contents, err := l.download(ctx, backup)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			read.wait = min(max(2*read.wait, firstRetry), slowestRetry)
			read.retryAt = clock.Now().Add(read.wait)
			l.log.Warnf("It is not known what backup %s has, and the next try is in %s: %v", backup.Name, read.wait, err)
		default:
			read = reading{digest: protection.NewDigest(backup, contents)}
		}
		l.put(backup, read)
	}
}

func (l *library) put(backup *velerov1.Backup, read reading) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for _, other := range l.readings {
		read.digest.ShareWith(other.digest)
	}
	l.readings[backup.UID] = read
}
