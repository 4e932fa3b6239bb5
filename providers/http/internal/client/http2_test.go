package client

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

func TestHTTP2SendsPathsAsGiven(t *testing.T) {
	p := start(t, plainSite(t, mirror).URL, `,"http2":true`)
	equal(t, "path", read(p, 1, `{"path":"//a/../%2f|?x=%20"}`, "body"), "GET //a/../%2f|?x=%20")
	equal(t, "host", read(p, 1, `{"headers":{"host":"shop.test"}}`, "body"), "GET /")
}

func TestHTTP2IsNeverQuietlyReplaced(t *testing.T) {
	s := newSite(t, mirror)
	s.TLS = &tls.Config{NextProtos: []string{"http/1.1"}}
	s.StartTLS()
	equal(t, "kind", read(start(t, s.URL, `,"http2":true,"tls":{"insecure":true}`), 1, "", "status"), "http2")
}

func TestHTTP2FillsAConnectionBeforeOpeningAnother(t *testing.T) {
	s := newSite(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hang" {
			<-r.Context().Done()
		}
	})
	s.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 3}
	s.Start()
	p := start(t, s.URL, `,"http2":true,"max_connections":2`)
	p.Do(call(1, ""))
	var out []*sdktest.Pending
	for i := range int32(6) {
		out = append(out, p.Begin(call(1, `{"path":"/hang"}`)))
		eventually(t, "it arrives", func() bool { return s.requests.Load() == i+2 })
		equal(t, "connections", s.opened.Load(), 1+i/3)
		if i == 3 {
			p.Do(call(1, "")) // by its answer, the second connection's limit is known
			s.requests.Add(-1)
		}
	}
	late := call(1, "")
	late.Timeout = 300 * time.Millisecond
	if r := p.Do(late); r.ErrorKind != "timeout" || r.QueuedNs == 0 {
		t.Errorf("waiting for a stream gave %v", r)
	}
	next := p.Begin(call(1, ""))
	out[0].Cancel()
	equal(t, "cancelled", out[0].Wait().Status, proto.Status_CANCELLED)
	equal(t, "next", next.Wait().Status, proto.Status_OK)
	p.Halt()
	equal(t, "halted", out[5].Wait().Status, proto.Status_CANCELLED)
	eventually(t, "both closed", func() bool { return s.closed.Load() == 2 })
}

// scriptedHTTP2 handles the first request as the test specifies, and answers the others with 200.
func scriptedHTTP2(t *testing.T, first func(*http2.Framer, net.Conn) error) (url string, offers *atomic.Int32) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	offers = new(atomic.Int32)
	talk := func(c net.Conn) {
		defer c.Close()
		_, _ = io.CopyN(io.Discard, c, int64(len(http2.ClientPreface)))
		f := http2.NewFramer(c, c)
		_ = f.WriteSettings()
		for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
			if h := frame.Header(); h.Type == http2.FrameHeaders && offers.Add(1) == 1 {
				_ = first(f, c)
			} else if h.Type == http2.FrameHeaders {
				const status200 = 0x88
				_ = f.WriteHeaders(http2.HeadersFrameParam{
					StreamID: h.StreamID, BlockFragment: []byte{status200}, EndStream: true, EndHeaders: true,
				})
			}
		}
	}
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			go talk(c)
		}
	}()
	return "http://" + listener.Addr().String(), offers
}

func TestHTTP2RepeatsOnlyWhatWasNotProcessed(t *testing.T) {
	for name, c := range map[string]struct {
		first func(*http2.Framer, net.Conn) error
		want  string
	}{
		"refused": {func(f *http2.Framer, _ net.Conn) error {
			return f.WriteRSTStream(1, http2.ErrCodeRefusedStream)
		}, "200 2"},
		"retired before": {func(f *http2.Framer, _ net.Conn) error {
			return f.WriteGoAway(0, http2.ErrCodeNo, nil)
		}, "200 2"},
		"reset": {func(f *http2.Framer, _ net.Conn) error {
			return f.WriteRSTStream(1, http2.ErrCodeProtocol)
		}, "stream_reset 1"},
		"hung up": {func(_ *http2.Framer, c net.Conn) error { return c.(*net.TCPConn).CloseWrite() },
			"connection_closed 1"},
		"retired after": {func(f *http2.Framer, c net.Conn) error {
			_ = f.WriteGoAway(1, http2.ErrCodeNo, nil)
			return c.(*net.TCPConn).CloseWrite()
		}, "connection_closed 1"},
	} {
		url, offers := scriptedHTTP2(t, c.first)
		got := read(start(t, url, `,"http2":true`), 1, "", "status")
		equal(t, name, fmt.Sprint(got, " ", offers.Load()), c.want)
	}
}

func TestHTTP2ConnectionsOfWorkers(t *testing.T) {
	for setting, want := range map[string]int32{"": 3, `,"max_connections":2`: 1, `,"connections":"per_client"`: 1} {
		s := plainSite(t, mirror)
		p := start(t, s.URL, `,"http2":true`+setting)
		for _, worker := range []int{4, 0, 2, 4, 0} {
			equal(t, "status", p.Do(onWorker(worker, call(1, ""))).Status, proto.Status_OK)
		}
		equal(t, "connections"+setting, s.opened.Load(), want)
		p.Halt()
		eventually(t, "all closed", func() bool { return s.closed.Load() == want })
	}
}
