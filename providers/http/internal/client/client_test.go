package client

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

func start(t *testing.T, url, more string) *sdktest.Provider {
	return sdktest.Start(t, Provider("dev"), fmt.Sprintf(`{"base_url":%q%s}`, url, more))
}

// server answers each request with the bytes it is given, and counts what it receives.
type server struct {
	url         string
	requests    chan string
	hungUp      chan struct{}
	connections atomic.Int32
}

func serve(t *testing.T, response string, hangUp bool) *server {
	s := &server{requests: make(chan string, 100), hungUp: make(chan struct{}, 100)}
	s.url = serveRaw(t, func(c net.Conn) {
		s.connections.Add(1)
		s.answer(c, response, hangUp)
	})
	return s
}

func (s *server) answer(c net.Conn, response string, hangUp bool) {
	defer func() { c.Close(); s.hungUp <- struct{}{} }()
	var raw strings.Builder
	for reader := bufio.NewReader(io.TeeReader(c, &raw)); ; raw.Reset() {
		r, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		s.requests <- raw.String()
		if _, err := io.WriteString(c, response); err != nil || hangUp {
			return
		}
	}
}

const ok = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi"

func TestRequestsAreWrittenAsGiven(t *testing.T) {
	s := serve(t, ok, false)
	p := start(t, s.url+"/api/", `,"headers":{"x-a":"provider"}`)
	usual := "HTTP/1.1|Host: " + s.url[len("http://"):] +
		"|User-Agent: simload/dev|X-Simload-Run: test-run|Accept-Encoding: gzip, deflate, br, zstd|"
	for args, want := range map[string]string{
		`{"path":"/a/..//%2F b\r\né#"}`:                     "GET /api/a/..//%2F%20b%0D%0A%C3%A9%23 @x-a: provider||",
		`{"path":"a?x=1","query":{"z":"&= ","b":""}}`:       "GET /api/a?x=1&b=&z=%26%3D+ @x-a: provider||",
		`{"url":"` + s.url + `/./b?c#d","bearer":"t"}`:      "GET /b?c @x-a: provider|Authorization: Bearer t||",
		`{"query":{"t":["b",null,1.50,true],"e":[],"a":7}}`: "GET /api/?a=7&t=b&t=1.50&t=true @x-a: provider||",
		`{"method":"POST","form":{"t[]":["b","a"],"e":[]}}`: "POST /api/ @Content-Type: " +
			"application/x-www-form-urlencoded|x-a: provider|Content-Length: 19||t%5B%5D=b&t%5B%5D=a",
		`{"url":"next?p=2","headers":{"X-A":"own"}}`: "GET /api/next?p=2 @X-A: own||",
		`{"method":"POST","json":[2733382000000000049]}`: "POST /api/ @Content-Type: application/json|x-a: " +
			"provider|Content-Length: 21||[2733382000000000049]",
		`{"method":"PUT","basic_auth":{"username":"u"}}`: "PUT /api/ @x-a: provider|Authorization: Basic " +
			"dTo=|Content-Length: 0||",
	} {
		for _, call := range []sdktest.Call{{Constants: args}, {Constants: args}, {Varying: args}} {
			call.Action = "request"
			if r := p.Do(call); r.Status != proto.Status_OK {
				t.Fatalf("%s gave %v", args, r)
			}
			if got := strings.ReplaceAll(<-s.requests, "\r\n", "|"); got != strings.Replace(want, "@", usual, 1) {
				t.Errorf("%s was sent as %s", args, got)
			}
		}
	}
	if n := s.connections.Load(); n != 1 {
		t.Errorf("%d connections", n)
	}
}

func TestBadArgumentsSendNothing(t *testing.T) {
	s, other := serve(t, ok, false), serve(t, ok, false)
	p := start(t, s.url, "")
	for args, want := range map[string]string{
		`{"url":"` + other.url + `"}`:                "host_not_allowed",
		`{"url":"` + other.url[len("http:"):] + `"}`: "host_not_allowed",
		`{"headers":{"a":"b\r\nc: d"}}`:              "invalid_argument",
		`{"headers":{"content-length":"1"}}`:         "invalid_argument",
		`{"query":{"a":{"b":1}}}`:                    "invalid_argument",
		`{"form":{"a":[["b"]]}}`:                     "invalid_argument",
		`{"multipart":{"a":[["b"]]}}`:                "invalid_argument",
		`{"bearer":"a\nb"}`:                          "invalid_argument",
		`{"method":"GET /"}`:                         "invalid_argument",
		`{"json":1,"body":""}`:                       "invalid_argument",
	} {
		if r := p.Do(sdktest.Call{Action: "request", Varying: args}); r.ErrorKind != want {
			t.Errorf("%s gave %v", args, r)
		}
	}
	if n := s.connections.Load() + other.connections.Load(); n != 0 {
		t.Errorf("%d connections", n)
	}
	for _, url := range []string{
		"localhost:8080", "http://", "http://u:p@localhost", "http://localhost:70000", "http://localhost?a",
	} {
		if report := p.Validate(sdktest.Call{Constants: fmt.Sprintf(`{"base_url":%q}`, url)}); len(report.Diagnostics) != 1 {
			t.Errorf("%s gave %v", url, report)
		}
	}
}

func TestResponses(t *testing.T) {
	const head = "HTTP/1.1 200 OK\r\n"
	large := head + fmt.Sprintf("Content-Length: %d\r\n\r\n", 10<<20+1) + strings.Repeat("x", 10<<20+1)
	padded := func(n int) string { return head + "X: " + strings.Repeat("x", n) + "\r\nContent-Length: 0\r\n\r\n" }
	for name, c := range map[string]struct {
		response, method, read, want string
		hangUp                       bool
	}{
		"chunked": {response: head + "Transfer-Encoding: chunked\r\n\r\n1\r\n[\r\n2\r\n1]\r\n0\r\nA: b\r\n\r\n",
			read: "json", want: `{"json":[1]}`},
		"until close": {response: head + "\r\n\uFEFF{}", hangUp: true, read: "json", want: `{"json":{}}`},
		"closed idle": {response: ok, hangUp: true, read: "body", want: `{"body":"hi"}`},
		"says close": {response: head + "Connection: close\r\nContent-Length: 0\r\n\r\n", hangUp: true, read: "status",
			want: `{"status":200}`},
		"interim": {response: "HTTP/1.1 103 Early Hints\r\n\r\n" + ok, read: "json", want: `{"json":null}`},
		"head": {response: head + "Content-Length: 9\r\nA: 1\r\na: 2\r\n\r\n", method: "HEAD", read: "headers",
			want: `{"headers":{"a":"1, 2","content-length":"9"}}`},
		"rejected": {response: "HTTP/1.1 503 \r\nContent-Length: 0\r\n\r\n", read: "status",
			want: `status_503{"status":503}`},
		"large, unread": {response: large, read: "status", want: `{"status":200}`},
		"large, read":   {response: large, read: "body", want: "reply_too_large"},
		"long headers":  {response: padded(299 << 10), read: "status", want: `{"status":200}`},
		"huge headers":  {response: padded(301 << 10), read: "status", want: "reply_too_large"},
		"cut short":     {response: ok[:len(ok)-1], hangUp: true, read: "status", want: "connection_closed"},
		"no answer":     {hangUp: true, read: "status", want: "connection_closed"},
		"bare line feeds": {response: "HTTP/1.1 200 OK\nContent-Length: 2\nContent-Length: 2\n\nhi", read: "body",
			want: `{"body":"hi"}`},
		"loose chunks": {response: head + "Transfer-Encoding: chunked\r\nTrailer: Content-Type\r\n\r\n2 ;a=b\nhi\n0\n\n",
			read: "body", want: `{"body":"hi"}`},
		"encoded twice": {response: reply(200, compress("gzip", compress("gzip", "hi")), "Content-Encoding: gzip",
			"Content-Encoding: gzip"), hangUp: true, read: "body", want: `{"body":"hi"}`},
		"two members": {response: reply(200, compress("gzip", "h")+compress("gzip", "i"), "Content-Encoding: gzip"),
			hangUp: true, read: "body", want: `{"body":"hi"}`},
		"transfer coding": {response: head + "Transfer-Encoding: gzip, chunked\r\n\r\n" + byteByByte(compress("gzip", "hi")),
			read: "body", want: `{"body":"hi"}`},
		"not HTTP": {response: "SSH-2.0\r\n\r\n", read: "status", want: "bad_response"},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, c.response, c.hangUp)
			p := start(t, s.url, "")
			call := sdktest.Call{Action: "request", Reads: [][]string{{c.read}}, Timeout: 20 * time.Second}
			if c.method != "" {
				call.Constants = fmt.Sprintf(`{"method":%q}`, c.method)
			}
			for sent := 1; sent <= 2; sent++ {
				if r := p.Do(call); r.ErrorKind+string(r.Result) != c.want || len(s.requests) != sent {
					t.Fatalf("call %d gave %v, and the server saw %d", sent, r, len(s.requests))
				}
				if c.hangUp {
					<-s.hungUp
				}
			}
		})
	}
}

func TestCallsEndAtOnce(t *testing.T) {
	s := serve(t, "", false)
	p := start(t, s.url, `,"max_connections":1`)
	call := sdktest.Call{Action: "request"}
	first := p.Begin(call)
	<-s.requests
	if r := p.Do(sdktest.Call{Action: "request", Timeout: 300 * time.Millisecond}); r.ErrorKind != "timeout" ||
		r.QueuedNs == 0 {
		t.Errorf("waiting for a connection gave %v", r)
	}
	second := p.Begin(call)
	first.Cancel()
	<-s.hungUp
	<-s.requests
	third := p.Begin(call)
	p.Halt()
	<-s.hungUp
	got := fmt.Sprint(first.Wait().Status, second.Wait().Status, third.Wait().Status, s.connections.Load())
	if want := "CANCELLED CANCELLED NOT_SENT 2"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNewSettingsTakeOver(t *testing.T) {
	old, next := serve(t, ok, false), serve(t, ok, false)
	p, call := start(t, old.url, ""), sdktest.Call{Action: "request"}
	p.Do(call)
	p.Configure(fmt.Sprintf(`{"base_url":%q,"keep_alive":false}`, next.url))
	<-old.hungUp
	p.Do(call)
	p.Do(call)
	if got := <-next.requests; !strings.Contains(got, next.url[len("http://"):]) || next.connections.Load() != 2 {
		t.Errorf("%d connections, and the request %q", next.connections.Load(), got)
	}
}

func TestUnreachableTargets(t *testing.T) {
	s := httptest.NewUnstartedServer(http.NotFoundHandler())
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	p := start(t, s.URL, "")
	if r := p.Do(sdktest.Call{Action: "request"}); r.ErrorKind != "tls" {
		t.Errorf("an unknown authority gave %v", r)
	}
	s.Close()
	if r := p.Do(sdktest.Call{Action: "request"}); r.ErrorKind != "connection_refused" {
		t.Errorf("a closed port gave %v", r)
	}
}

// serveRaw hands each connection to handle, and closes it afterwards. It returns the server's URL.
func serveRaw(t *testing.T, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			go func() {
				defer c.Close()
				handle(c)
			}()
		}
	}()
	return "http://" + listener.Addr().String()
}
