//go:build unix

package e2e

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/simload/simload/internal/testing/nettest"
)

const bytesConfig = `
provider "http" {
  base_url      = %q
  allowed_hosts = ["127.0.0.1"]
}
provider "websocket" { base_url = %q }

action "http_request" "page" { path = "/old" }
action "http_request" "upload" {
  method = "POST"
  url    = %q
  json   = { id = uuid() }
  expect = result.status == 503
}
action "websocket_connect" "join" {}
action "websocket_send" "say" {
  text = "hello"
  on_message { until = true }
}
action "websocket_close" "leave" {}

behavior "visit" {
  step "visit" { do = [action.page, action.upload, action.join, action.say, action.leave] }
}`

// serveCounting starts a server that counts the bytes on its own connections.
func serveCounting(t *testing.T, handler http.HandlerFunc) (url string, counter *nettest.Counter) {
	server, counter := httptest.NewUnstartedServer(handler), new(nettest.Counter)
	server.Listener = counter.Listener(server.Listener)
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, counter
}

func TestBytesEqualTheServersCount(t *testing.T) {
	t.Parallel()
	pages, pageBytes := serveCounting(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/old" {
			http.Redirect(w, r, "/new", http.StatusFound)
			return
		}
		w.Header().Set("Content-Encoding", "gzip")
		compressed := gzip.NewWriter(w)
		_, _ = io.WriteString(compressed, strings.Repeat("page ", 10_000))
		_ = http.NewResponseController(w).Flush() // which makes the body chunked
		_ = compressed.Close()
	})
	uploads, uploadBytes := serveCounting(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "full", http.StatusServiceUnavailable)
	})
	chat, chatBytes := serveCounting(t, func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		for err == nil {
			var text []byte
			_, text, err = conn.Read(t.Context())
			if err == nil {
				err = conn.Write(t.Context(), websocket.MessageText, text)
			}
		}
	})

	w := newEmptyWorkspace(t)
	w.write("bytes.sim.hcl", fmt.Sprintf(bytesConfig, pages, chat, uploads))
	w.simulate("visit", "arrivals = 40", `duration = "1s"`)
	w.apply(exitOK)

	type figures struct{ Bytes nettest.Bytes }
	type byteReport struct {
		Metrics struct {
			figures
			Action map[string]figures
		}
	}
	metrics := decode[byteReport](w.run(exitOK, "report", "-json")).Metrics
	sum := func(actions ...string) (total nettest.Bytes) {
		for _, name := range actions {
			bytes := metrics.Action[name].Bytes
			equal(t, name+" has bytes", bytes.Sent > 0 && bytes.Received > 0, true)
			total.Add([]int64{bytes.Sent, bytes.Received})
		}
		return total
	}
	equal(t, "bytes of page", sum("page"), pageBytes.Bytes())
	equal(t, "bytes of upload", sum("upload"), uploadBytes.Bytes())
	equal(t, "bytes of the WebSocket's actions", sum("join", "say", "leave"), chatBytes.Bytes())
	equal(t, "bytes in all", metrics.Bytes, sum("page", "upload", "join", "say", "leave"))
}

func TestAStreamsBytesAreCountedAsTheyCome(t *testing.T) {
	t.Parallel()
	const size, messages = 1000, 30
	text := strings.Repeat("x", size)
	url, served := serveCounting(t, func(w http.ResponseWriter, r *http.Request) {
		send := func() {
			fmt.Fprintf(w, "data: %s\n\n", text)
			_ = http.NewResponseController(w).Flush()
		}
		if r.URL.Path == "/events" {
			w.Header().Set("Content-Type", "text/event-stream")
		} else if conn, err := websocket.Accept(w, r, nil); err == nil {
			defer conn.Close(websocket.StatusNormalClosure, "")
			send = func() { _ = conn.Write(t.Context(), websocket.MessageText, []byte(text)) }
		}
		for range messages {
			send()
			pause(100 * time.Millisecond)
		}
	})
	w := newEmptyWorkspace(t)
	w.write("streams.sim.hcl", fmt.Sprintf(`
		provider "http" { base_url = %q }
		provider "websocket" { base_url = %[1]q }
		action "http_request" "events" {
			path = "/events"
			on_message {}
		}
		action "websocket_connect" "listen" {
			on_message {}
		}
		behavior "listen" {
			step "both" { do = [[action.events, action.listen]] }
		}`, url))
	w.simulate("listen", "clients = 1\ntotal_sessions = 1")
	w.apply(exitOK)
	type figures struct {
		Count int
		Bytes nettest.Bytes
	}
	read := func(flags ...string) map[string]figures {
		c := w.run(exitOK, append([]string{"report", "-json"}, flags...)...)
		return decode[struct {
			Metrics struct{ Action map[string]figures }
		}](c).Metrics.Action
	}
	whole := read()
	equal(t, "bytes received", whole["events"].Bytes.Received+whole["listen"].Bytes.Received, served.Bytes().Received)
	for name, early := range read("-until", "2s") {
		if early.Count != 0 || early.Bytes.Received < size || early.Bytes.Received >= size*messages {
			t.Errorf("%s has %+v before it ends", name, early)
		}
	}
}
