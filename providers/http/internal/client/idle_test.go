package client

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/simload/simload/plugins/proto"
)

// idleTime is long enough for a connection to count as idle.
const idleTime = 300 * time.Millisecond

func resent(r *proto.Reply) bool { return r.TimingsNs[len(r.TimingsNs)-1] > 0 }

// closingServer answers the first request of a connection. After the second it calls beforeClose, and closes.
func closingServer(t *testing.T, beforeClose func(net.Conn)) (url string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	return serveRaw(t, func(c net.Conn) {
		reader := bufio.NewReader(c)
		for _, respond := range []func(net.Conn){send(ok), beforeClose} {
			r, err := http.ReadRequest(reader)
			if err != nil {
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			requests.Add(1)
			respond(c)
		}
	}), requests
}

func send(text string) func(net.Conn) { return func(c net.Conn) { _, _ = io.WriteString(c, text) } }

func TestARequestThatMeetsAnIdleCloseIsSentAgain(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for connections to become idle")
	}
	reset := func(c net.Conn) { _ = c.(*net.TCPConn).SetLinger(0) }
	for name, c := range map[string]struct {
		method      string
		beforeClose func(net.Conn)
		want        string
	}{
		"closed":           {"GET", send(""), "200, resent, 3 requests"},
		"reset":            {"DELETE", reset, "200, resent, 3 requests"},
		"408":              {"PUT", send(reply(408, "")), "200, resent, 3 requests"},
		"not idempotent":   {"POST", send(""), "connection_closed, 2 requests"},
		"the answer began": {"GET", send("H"), "connection_closed, 2 requests"},
		"the server had it": {"GET", func(net.Conn) { time.Sleep(1100 * time.Millisecond) },
			"connection_closed, 2 requests"},
		"a 408 that is real": {"GET", send("HTTP/1.1 408 X\r\nContent-Length: 0\r\n\r\n"), "status_408408, 2 requests"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, requests := closingServer(t, c.beforeClose)
			p := start(t, url, "")
			p.Do(call(1, ""))
			time.Sleep(idleTime)
			r := p.Do(call(1, fmt.Sprintf(`{"method":%q}`, c.method), "status"))
			got := r.ErrorKind + gjson.GetBytes(r.Result, "status").Raw
			if resent(r) {
				got += ", resent"
			}
			equal(t, "outcome", fmt.Sprint(got, ", ", requests.Load(), " requests"), c.want)
			equal(t, "advice", strings.Contains(r.Error, "idle_timeout"), c.method == "POST")
		})
	}
}

func TestARequestThatABusyConnectionDropsFails(t *testing.T) {
	url, requests := closingServer(t, send(""))
	p := start(t, url, "")
	busy := 0
	for range 20 {
		began, before := time.Now(), requests.Load()
		p.Do(call(1, ""))
		r := p.Do(call(1, ""))
		if time.Since(began) >= idleTime/2 {
			// The test was paused, so the connection may have been idle.
			p = start(t, url, "")
			continue
		}
		busy++
		equal(t, "kind", r.ErrorKind, "connection_closed")
		equal(t, "requests", requests.Load()-before, 2)
	}
	if busy == 0 {
		t.Error("no connection was busy")
	}
}

func TestAnIdleCloseOverHTTP2(t *testing.T) {
	for method, want := range map[string]string{"GET": "true 3", "POST": "connection_closedfalse 2"} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			var s *testSite
			var once sync.Once
			s = newSite(t, func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/late" {
					once.Do(s.CloseClientConnections)
				}
			})
			s.Start()
			p := start(t, s.URL, `,"http2":true`)
			p.Do(call(1, ""))
			time.Sleep(idleTime)
			r := p.Do(call(1, fmt.Sprintf(`{"method":%q,"path":"/late"}`, method)))
			equal(t, "outcome", fmt.Sprint(r.ErrorKind, resent(r), s.requests.Load()), want)
		})
	}
}

func TestAConnectionIsNotUsedCloseToItsTimeout(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for connections to become idle")
	}
	for name, c := range map[string]struct {
		header, setting string
		connections     int32
	}{
		"announced":           {header: "max=100, Timeout=1", connections: 2},
		"announced, far off":  {header: "timeout=600", connections: 1},
		"set":                 {setting: `,"idle_timeout":500000000`, connections: 2},
		"set, HTTP/2":         {setting: `,"idle_timeout":500000000,"http2":true`, connections: 2},
		"set, HTTP/2 far off": {setting: `,"idle_timeout":600000000000,"http2":true`, connections: 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := plainSite(t, func(w http.ResponseWriter, _ *http.Request) {
				if c.header != "" {
					w.Header().Set("Keep-Alive", c.header)
				}
			})
			p := start(t, s.URL, c.setting)
			p.Do(call(1, ""))
			time.Sleep(550 * time.Millisecond)
			equal(t, "status", read(p, 1, `{"method":"POST"}`, "status"), "200")
			equal(t, "connections", s.opened.Load(), c.connections)
		})
	}
}

func TestAnAnswerBeforeTheUploadEndsIsRead(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes large uploads and waits for timeouts")
	}
	const size = 24 << 20
	upload := `{"method":"POST","body":"` + strings.Repeat("x", size) + `"}`
	hold := make(chan struct{})
	defer close(hold)
	refusing := serveRaw(t, func(c net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(c))
		send("HTTP/1.1 413 X\r\nContent-Length: 0\r\n\r\n")(c)
		<-hold
	})
	equal(t, "refused", read(start(t, refusing, ""), 1, upload, "status"), "status_413413")

	stalling := serveRaw(t, func(c net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(c))
		send(reply(200, ""))(c)
		<-hold
	})
	hurried := call(1, upload)
	hurried.Timeout = time.Second
	equal(t, "stalled", start(t, stalling, "").Do(hurried).ErrorKind, "timeout")

	received := make(chan int64, 1)
	eager := serveRaw(t, func(c net.Conn) {
		if r, err := http.ReadRequest(bufio.NewReader(c)); err == nil {
			send(reply(202, ""))(c)
			n, _ := io.Copy(io.Discard, r.Body)
			received <- n
		}
	})
	equal(t, "accepted", read(start(t, eager, ""), 1, upload, "status"), "202")
	equal(t, "received", <-received, size)
}
