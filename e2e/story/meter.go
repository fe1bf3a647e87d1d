package story

import (
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
)

// Meter stands between a Velero, a controller or a command and the API server, and counts Holdfast's requests.
type Meter struct {
	// Flag sends a program, and a Velero's plugins, through the meter.
	Flag string

	mutex    sync.Mutex
	used     Usage
	inFlight int
}

// Usage is what Holdfast asked of the API server.
type Usage struct {
	Requests, MostInFlight int
	// Bytes is the size of the answers, without compression.
	Bytes int
	// Calls counts requests by verb and resource, as in "list pods", or "select pods" with a label selector.
	// A list counts once, however many pages it has.
	Calls map[string]int
}

// Surveys returns how often the cluster's VolumeSnapshotContents were all listed.
func (u Usage) Surveys() int { return u.Calls["list volumesnapshotcontents"] }

// NewMeter starts a meter in front of the cluster.
func (c *Cluster) NewMeter() *Meter {
	c.T.Helper()
	m := &Meter{used: Usage{Calls: map[string]int{}}}
	m.Flag = c.proxy(func(next http.RoundTripper) http.RoundTripper { return metered{m, next} })
	return m
}

// Take returns the usage since it was last called.
func (m *Meter) Take() Usage {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	used := m.used
	m.used = Usage{Calls: map[string]int{}}
	return used
}

var resourcePath = regexp.MustCompile(`^/(?:api|apis/[^/]+)/[^/]+/(?:namespaces/[^/]+/)?([^/]+)(/.+)?$`)

// callOf returns a request's verb and resource. Discovery has no resource.
func callOf(sent *http.Request) string {
	match := resourcePath.FindStringSubmatch(sent.URL.Path)
	switch {
	case match == nil:
		return "discover"
	case sent.URL.Query().Has("watch"):
		return "watch " + match[1]
	case sent.Method == http.MethodGet && match[2] == "" && sent.URL.Query().Has("labelSelector"):
		return "select " + match[1]
	case sent.Method == http.MethodGet && match[2] == "":
		return "list " + match[1]
	}
	return strings.ToLower(sent.Method) + " " + match[1]
}

// begin counts a request, and returns what to call when it has been answered.
func (m *Meter) begin(sent *http.Request) (answered func()) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	m.used.Requests++
	if sent.URL.Query().Get("continue") == "" {
		m.used.Calls[callOf(sent)]++
	}
	// A watch that its client has given up would seem to be in flight a moment longer.
	if sent.URL.Query().Has("watch") {
		return func() {}
	}
	m.inFlight++
	m.used.MostInFlight = max(m.used.MostInFlight, m.inFlight)
	return func() {
		m.mutex.Lock()
		defer m.mutex.Unlock()
		m.inFlight--
	}
}

type metered struct {
	meter *Meter
	next  http.RoundTripper
}

func (t metered) RoundTrip(sent *http.Request) (*http.Response, error) {
	if !strings.HasPrefix(sent.UserAgent(), "holdfast") {
		return t.next.RoundTrip(sent)
	}
	defer t.meter.begin(sent)()
	// Without the client's wish, the transport unpacks the answer.
	sent.Header.Del("Accept-Encoding")
	answer, err := t.next.RoundTrip(sent)
	if err == nil {
		answer.Body = meteredBody{answer.Body, t.meter}
	}
	return answer, err
}

type meteredBody struct {
	io.ReadCloser
	meter *Meter
}

func (b meteredBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.meter.mutex.Lock()
	defer b.meter.mutex.Unlock()
	b.meter.used.Bytes += n
	return n, err
}
