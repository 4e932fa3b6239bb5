package client

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/simload/simload/internal/testing/nettest"
	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

// countingSite serves one protocol, and counts the bytes inside any TLS.
func countingSite(t *testing.T, secure, useHTTP2 bool, h http.HandlerFunc) (url string, counter *nettest.Counter) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	url, counter = "http://"+listener.Addr().String(), new(nettest.Counter)
	if secure {
		certified, _ := secureSite(t, tls.NoClientCert, h)
		url, listener = "https://"+listener.Addr().String(), tls.NewListener(listener, certified.TLS)
	}
	server := &http.Server{Handler: h, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(!useHTTP2)
	server.Protocols.SetUnencryptedHTTP2(useHTTP2)
	go func() { _ = server.Serve(counter.Listener(listener)) }()
	t.Cleanup(func() { server.Close() })
	return url, counter
}

// shapes answers in the way that the path names.
func shapes(w http.ResponseWriter, r *http.Request) {
	size, _ := strconv.Atoi(r.URL.Query().Get("size"))
	body := strings.Repeat("x", size)
	_, _ = io.Copy(io.Discard, r.Body)
	switch r.URL.Path {
	case "/chunked":
		w.Header().Set("Trailer", "Sum")
		pushEvents(w, "data: a\n\n")
		pushEvents(w, "data: b\n\n")
		w.Header().Set("Sum", "2")
	case "/gzip":
		w.Header().Set("Content-Encoding", "gzip")
		body = compress("gzip", body)
	case "/moved":
		w.Header().Set("Location", "/?size=9")
		w.WriteHeader(http.StatusTemporaryRedirect)
	case "/hints":
		w.WriteHeader(http.StatusEarlyHints)
	case "/refuse":
		w.WriteHeader(http.StatusInternalServerError)
	case "/cut":
		pushEvents(w, "half")
		panic(http.ErrAbortHandler)
	case "/hang":
		pushEvents(w, "data: a\n\n")
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	}
	_, _ = io.WriteString(w, body)
}

func TestBytesEqualTheServers(t *testing.T) {
	t.Parallel()
	calls := []sdktest.Call{
		call(1, `{"path":"/?size=5"}`), call(1, `{"path":"/?size=300000"}`, "status"), call(1, `{"path":"/chunked"}`),
		call(1, `{"path":"/gzip?size=9000"}`, "body"), call(1, `{"method":"HEAD","path":"/?size=50"}`),
		call(1, `{"method":"PUT","body":"abc","headers":{"Expect":"100-continue"}}`), call(1, `{"path":"/hints"}`),
		call(1, `{"method":"POST","path":"/moved?size=3","body":"abc"}`), call(1, `{"path":"/refuse?size=5000"}`),
		call(1, `{"method":"POST","body":"`+strings.Repeat("x", 200_000)+`"}`), call(1, `{"path":"/cut"}`),
		call(1, `{"headers":{"X-Long":"`+strings.Repeat("~", 20_000)+`"}}`),
		{Action: "request", Constants: `{"path":"/chunked"}`, OnMessage: true},
	}
	for _, c := range []struct{ secure, http2 bool }{{false, false}, {true, false}, {false, true}, {true, true}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			url, server := countingSite(t, c.secure, c.http2, shapes)
			p := start(t, url, fmt.Sprintf(`,"http2":%t,"tls":{"insecure":true}`, c.http2))
			var total nettest.Bytes
			check := func(r *proto.Reply) {
				t.Helper()
				total.Add(r.Counters)
				server.Settle(t, func() nettest.Bytes {
					if c.http2 {
						total.Add(p.Do(call(1, "")).Counters)
					}
					return total
				})
			}
			for _, span := range []*proto.SpanContext{nil, testSpan} {
				for _, one := range calls {
					one.Span = span
					check(p.Do(one))
				}
			}
			stream := p.Begin(sdktest.Call{Action: "request", Constants: `{"path":"/hang"}`, OnMessage: true})
			stream.Next()
			stream.Cancel()
			check(stream.Wait())
		})
	}
}

func TestHTTP2ChargesEachStreamItsOwnFrames(t *testing.T) {
	t.Parallel()
	// A small request may be charged the connection's window updates, which are less than one of the large one's frames.
	const size, frames = 1 << 20, 8 << 10
	p := start(t, plainSite(t, shapes).URL, `,"http2":true`)
	args := fmt.Sprintf(`{"method":"PUT","path":"/?size=%d","body":%q}`, size, strings.Repeat("x", size))
	large := p.Begin(call(1, args, "status"))
	for range 50 {
		if n := p.Do(call(2, "")).Counters; n[0] < 9 || n[0] > frames || n[1] > frames {
			t.Fatalf("a small request was charged %v", n)
		}
	}
	if n := large.Wait().Counters; n[0] < size || n[1] < size {
		t.Errorf("the large request was charged %v", n)
	}
}

func TestAResendIsCountedTwice(t *testing.T) {
	t.Parallel()
	url, _ := closingServer(t, send(""))
	p := start(t, url, "")
	once := p.Do(call(1, "")).Counters
	time.Sleep(idleTime)
	r := p.Do(call(1, ""))
	if r.Status == proto.Status_OK { // on a very busy machine, the close comes too late to be taken for an idle one
		equal(t, "bytes", fmt.Sprint(r.Counters), fmt.Sprint([]int64{2 * once[0], int64(len(ok))}))
	}
}

func TestAProxysTunnelIsNotCounted(t *testing.T) {
	t.Parallel()
	secure, target := countingSite(t, true, false, shapes)
	tunnel := plainSite(t, func(w http.ResponseWriter, _ *http.Request) { splice(t, w, secure[len("https://"):]) })
	relay, relayed := countingSite(t, false, false, shapes)
	for _, c := range []struct {
		url, proxy string
		server     *nettest.Counter
	}{{secure, tunnel.URL, target}, {plainSite(t, shapes).URL, relay, relayed}} {
		var total nettest.Bytes
		total.Add(start(t, c.url, `,"tls":{"insecure":true},"proxy":"`+c.proxy+`"`).Do(call(1, "")).Counters)
		equal(t, c.url, total, c.server.Bytes())
	}
}

func TestAnUploadThatIsRefusedCountsWhatWasWritten(t *testing.T) {
	t.Parallel()
	const size = 16 << 20
	answer := "HTTP/1.1 413 No\r\nContent-Length: 0\r\n\r\n"
	url := serveRaw(t, func(c net.Conn) {
		_, _ = c.Read(make([]byte, 1))
		send(answer)(c)
		<-t.Context().Done()
	})
	n := start(t, url, "").Do(call(1, `{"method":"PUT","body":"`+strings.Repeat("x", size)+`"}`, "status")).Counters
	if n[0] == 0 || n[0] >= size || n[1] != int64(len(answer)) {
		t.Errorf("the counters are %v", n)
	}
}
