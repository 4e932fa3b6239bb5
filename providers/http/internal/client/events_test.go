package client

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

// overBothProtocols runs a test against one handler, over HTTP/1.1 and then HTTP/2.
func overBothProtocols(t *testing.T, handler http.HandlerFunc, test func(*testing.T, *sdktest.Provider)) {
	for _, http2 := range []bool{false, true} {
		t.Run(fmt.Sprint("http2=", http2), func(t *testing.T) {
			s := httptest.NewUnstartedServer(handler)
			s.Config.Protocols = new(http.Protocols)
			s.Config.Protocols.SetHTTP1(!http2)
			s.Config.Protocols.SetUnencryptedHTTP2(http2)
			s.Start()
			t.Cleanup(s.Close)
			test(t,
				start(t, s.URL, fmt.Sprintf(`,"http2":%v,"max_reply_bytes":100,"headers":{"Accept":"application/json"}`, http2)))
		})
	}
}

func pushEvents(w http.ResponseWriter, text string) {
	w.Header().Set("Content-Type", "Text/Event-Stream; charset=utf-8")
	_, _ = io.WriteString(w, text)
	_ = http.NewResponseController(w).Flush()
}

func TestEventsComeWhileTheStreamIsOpenAndACancelKeepsTheHead(t *testing.T) {
	left := make(chan struct{})
	overBothProtocols(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/old":
			http.Redirect(w, r, "/events", http.StatusFound)
		case "/cookie":
			_, _ = io.WriteString(w, r.Header.Get("Cookie"))
		default:
			w.Header().Set("X-Asked", r.Header.Get("Accept")+" "+r.Header.Get("Accept-Encoding"))
			w.Header().Set("Set-Cookie", "node=7")
			pushEvents(w, "event: tick\nid: 4\ndata: {\"n\":1}\n\n")
			<-r.Context().Done()
			left <- struct{}{}
		}
	}, func(t *testing.T, p *sdktest.Provider) {
		call := p.Begin(sdktest.Call{Action: "request", Constants: `{"path":"/old"}`, OnMessage: true, Trace: true})
		first := call.Next()
		if got, want := string(first.Result), `{"event":"tick","id":"4","data":"{\"n\":1}","json":{"n":1}}`; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if r := p.Do(sdktest.Call{Action: "request", Constants: `{"path":"/cookie"}`}); !strings.Contains(string(r.Result),
			`"body":"node=7"`) {
			t.Errorf("an open stream's cookie was not sent: %v", r)
		}
		call.Cancel()
		r := call.Wait()
		<-left
		for _, want := range []string{
			`"status":200`, `"x-asked":"text/event-stream identity"`, "< 200 OK\n", `< tick: {"n":1}`,
		} {
			if !strings.Contains(string(r.Result)+first.Trace, want) {
				t.Errorf("want %q in %v", want, r)
			}
		}
		if r.Status != proto.Status_CANCELLED || r.Trace != "" || len(r.TimingsNs) != 5 || r.TimingsNs[2] <= 0 ||
			r.TimingsNs[3] < r.TimingsNs[2] {
			t.Errorf("want a cancelled call with a first byte and then a first message: %v", r)
		}
	})
}

func TestHowAStreamEnds(t *testing.T) {
	overBothProtocols(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/whole":
			pushEvents(w, strings.Repeat("data: 0123456789\n\n", 30))
		case "/large":
			pushEvents(w, "data: a\n\ndata: "+strings.Repeat("x", 101)+"\n\n")
		case "/broken":
			pushEvents(w, "data: a\n\n")
			panic(http.ErrAbortHandler)
		case "/zipped":
			w.Header().Set("Content-Encoding", "gzip")
			pushEvents(w, "")
		case "/busy":
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/unchanged":
			w.WriteHeader(http.StatusNotModified)
		default:
			_, _ = io.WriteString(w, "data: a\n\n")
		}
	}, func(t *testing.T, p *sdktest.Provider) {
		for path, want := range map[string][]string{
			"/whole": {"30 OK "}, "/large": {"1 FAILED reply_too_large"}, "/page": {"0 FAILED not_event_stream"},
			"/broken": {"1 FAILED connection_closed", "1 FAILED stream_reset"}, "/zipped": {"0 FAILED bad_response"},
			"/busy": {"0 REJECTED status_503"}, "/unchanged": {"0 REJECTED status_304"},
		} {
			events, r := p.Stream(sdktest.Call{Action: "request", Constants: `{"path":"` + path + `"}`})
			if got := fmt.Sprintf("%d %s %s", len(events), r.Status, r.ErrorKind); !slices.Contains(want, got) {
				t.Errorf("%s: got %q, want %q", path, got, want)
			}
		}
	})
}

func TestEachFramingOfAStream(t *testing.T) {
	const head = "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
	for _, c := range []struct {
		rest, kind  string
		connections int32
	}{
		{"Content-Length: 9\r\n\r\ndata: a\n\n", "", 1},
		{"Transfer-Encoding: chunked\r\n\r\n3\r\ndat\r\n6\r\na: a\n\n\r\n0\r\nX-T: 1\r\n\r\n", "", 1},
		{"\r\ndata: a\n\n", "", 2},
		{"Content-Length: 99\r\n\r\ndata: a\n\n", "connection_closed", 2},
	} {
		s := serve(t, head+c.rest, c.connections > 1)
		p := start(t, s.url, "")
		for range 2 {
			if events, r := p.Stream(sdktest.Call{Action: "request"}); len(events) != 1 || r.ErrorKind != c.kind {
				t.Errorf("%q gave %q and %v", c.rest, events, r)
			}
		}
		if n := s.connections.Load(); n != c.connections || len(s.requests) != 2 {
			t.Errorf("%q took %d connections and %d requests", c.rest, n, len(s.requests))
		}
	}
}
