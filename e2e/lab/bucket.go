package lab

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
)

// Bucket is the S3 bucket that every Velero in a lab uses.
const Bucket = "backups"

// bucketTraffic slows and counts the bucket's requests.
type bucketTraffic struct {
	mutex sync.Mutex
	// delays is by an install's prefix, and downloads by key.
	delays    map[string]time.Duration
	downloads map[string]int
}

func (l *Lab) serveBucket() error {
	l.Objects = s3mem.New()
	if err := l.Objects.CreateBucket(Bucket); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(l.host(), "0"))
	if err != nil {
		return fmt.Errorf("starting the S3 store: %w", err)
	}
	l.traffic.delays, l.traffic.downloads = map[string]time.Duration{}, map[string]int{}
	store := gofakes3.New(l.Objects).Server()
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(l.traffic.note(r))
		store.ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	l.onStop(func() { _ = server.Close() })
	l.s3URL = "http://" + listener.Addr().String()
	return nil
}

// note returns how long a request is to wait.
func (t *bucketTraffic) note(request *http.Request) time.Duration {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	key := strings.TrimPrefix(request.URL.Path, "/"+Bucket+"/")
	if request.Method == http.MethodGet {
		t.downloads[key]++
	}
	prefix, _, _ := strings.Cut(cmp.Or(request.URL.Query().Get("prefix"), key), "/")
	return t.delays[prefix]
}

// SlowBucket makes the bucket take some time over each request for this install's folder.
func (v *Velero) SlowBucket(delay time.Duration) {
	traffic := &v.Cluster.Lab.traffic
	traffic.mutex.Lock()
	defer traffic.mutex.Unlock()
	traffic.delays[v.Options.Prefix] = delay
}

// TakeDownloads returns how often a backup's tarball was downloaded since this was last called.
func (v *Velero) TakeDownloads(backup string) int {
	traffic := &v.Cluster.Lab.traffic
	traffic.mutex.Lock()
	defer traffic.mutex.Unlock()
	key := fmt.Sprintf("%s/backups/%s/%[2]s.tar.gz", v.Options.Prefix, backup)
	defer delete(traffic.downloads, key)
	return traffic.downloads[key]
}
