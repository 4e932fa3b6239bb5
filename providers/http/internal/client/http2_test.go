package client

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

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

// writeHead sends names and values as the headers of stream 1, which stays open.
func writeHead(f *http2.Framer, namesAndValues ...string) error {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	for pair := range slices.Chunk(namesAndValues, 2) {
		_ = encoder.WriteField(hpack.HeaderField{Name: pair[0], Value: pair[1]})
	}
	return f.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true})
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
		"refused after an interim response": {func(f *http2.Framer, _ net.Conn) error {
			_ = writeHead(f, ":status", "103")
			return f.WriteRSTStream(1, http2.ErrCodeRefusedStream)
		}, "stream_reset 1"},
		"malformed": {func(f *http2.Framer, _ net.Conn) error { return writeHead(f, "a", "b") }, "http2 1"},
		"two lengths": {func(f *http2.Framer, _ net.Conn) error {
			return writeHead(f, ":status", "200", "content-length", "1", "content-length", "2")
		}, "bad_response 1"},
		"cut short": {func(f *http2.Framer, _ net.Conn) error {
			_ = writeHead(f, ":status", "200", "content-length", "2")
			return f.WriteData(1, true, []byte("a"))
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

func TestHTTP2GivesEachOfManyCallsItsOwnAnswer(t *testing.T) {
	const calls = 300
	for _, setting := range []string{"", `,"max_connections":2`} {
		s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Number", r.Header.Get("Number"))
			_, _ = w.Write(body)
		})
		s.Config.HTTP2 = &http.HTTP2Config{
			MaxConcurrentStreams: 7, MaxReceiveBufferPerStream: 70_000, MaxReceiveBufferPerConnection: 70_000,
		}
		s.EnableHTTP2 = true
		s.StartTLS()
		p := start(t, s.URL, `,"http2":true,"tls":{"insecure":true}`+setting)
		p.Do(call(1, "")) // by its answer, the server's settings are known
		body := func(i int) string { return strings.Repeat(strconv.Itoa(i), []int{0, 1, 30, 2000, 10, 40_000}[i%6]) }
		var pending []*sdktest.Pending
		for i := range calls {
			args := fmt.Sprintf(`{"method":"POST","headers":{"Number":"%d"},"body":%q}`, i, body(i))
			pending = append(pending, p.Begin(call(uint64(i+1), args, "headers", "body")))
		}
		for i, c := range pending {
			r := c.Wait()
			equal(t, "error", r.Error, "")
			equal(t, "header", gjson.GetBytes(r.Result, "headers.number").Str, strconv.Itoa(i))
			equal(t, "same body", gjson.GetBytes(r.Result, "body").Str == body(i), true)
		}
		equal(t, "requests", s.requests.Load(), calls+1)
		if opened := s.opened.Load(); setting != "" && opened > 2 {
			t.Errorf("%d connections were opened", opened)
		}
	}
}

func TestHTTP2TimesOutAndHaltsWhileTheServerDoesNotRead(t *testing.T) {
	const largestWindow = 1<<31 - 1
	hold := make(chan struct{})
	defer close(hold)
	url := serveRaw(t, func(c net.Conn) {
		f := http2.NewFramer(c, c)
		_ = f.WriteSettings(http2.Setting{ID: http2.SettingInitialWindowSize, Val: largestWindow})
		_ = f.WriteWindowUpdate(0, largestWindow/2)
		<-hold
	})
	p := start(t, url, `,"http2":true`)
	upload := p.Begin(call(1, `{"method":"POST","body":"`+strings.Repeat("x", 12<<20)+`"}`))
	for range 2 {
		hurried := call(2, "")
		hurried.Timeout = 200 * time.Millisecond
		equal(t, "kind", p.Do(hurried).ErrorKind, "timeout")
	}
	p.Halt()
	equal(t, "halted", upload.Wait().Status, proto.Status_CANCELLED)
}

func TestHTTP2RemembersTheLimitOnStreamsAfterItsConnectionsClose(t *testing.T) {
	var connections atomic.Int32
	hold, firstClosed := make(chan struct{}), make(chan struct{})
	defer close(hold)
	url := serveRaw(t, func(c net.Conn) {
		if connections.Add(1) > 1 {
			<-hold // it sends no settings
			return
		}
		defer close(firstClosed)
		_, _ = io.CopyN(io.Discard, c, int64(len(http2.ClientPreface)))
		f := http2.NewFramer(c, c)
		_ = f.WriteSettings(http2.Setting{ID: http2.SettingMaxConcurrentStreams, Val: 2})
		for frame, err := f.ReadFrame(); err == nil; frame, err = f.ReadFrame() {
			if frame.Header().Type == http2.FrameHeaders {
				_ = f.WriteGoAway(1, http2.ErrCodeNo, nil)
				_ = writeHead(f, ":status", "200")
				_ = f.WriteData(1, true, nil)
			}
		}
	})
	p := start(t, url, `,"http2":true`)
	equal(t, "status", read(p, 1, "", "status"), "200")
	<-firstClosed
	for range 6 {
		p.Begin(call(1, ""))
	}
	eventually(t, "six calls open three more connections", func() bool { return connections.Load() == 4 })
	p.Halt()
}

func TestHTTP2GivesEachRequestThatAsksToCloseAConnection(t *testing.T) {
	const calls = 60
	for _, setting := range []string{"", `,"max_connections":2`} {
		s := plainSite(t, mirror)
		p := start(t, s.URL, `,"http2":true`+setting)
		var pending []*sdktest.Pending
		for i := range calls {
			pending = append(pending, p.Begin(call(uint64(i+1), `{"headers":{"Connection":"close"}}`)))
		}
		for _, c := range pending {
			equal(t, "error", c.Wait().Error, "")
		}
		equal(t, "requests", s.requests.Load(), calls)
		eventually(t, "all closed", func() bool { return s.closed.Load() == calls })
	}
}
