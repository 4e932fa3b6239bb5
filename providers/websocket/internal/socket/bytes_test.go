package socket

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/simload/simload/internal/testing/nettest"
	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

func TestBytesEqualTheServers(t *testing.T) {
	t.Parallel()
	certified := serve(t, (*httptest.Server).StartTLS)
	for _, scheme := range []string{"ws", "wss"} {
		var counter nettest.Counter
		var total nettest.Bytes
		s := serve(t, func(s *httptest.Server) {
			if scheme == "wss" {
				s.Listener = tls.NewListener(s.Listener, certified.TLS)
			}
			s.Listener = counter.Listener(s.Listener)
			s.Start()
		})
		p := sdktest.Start(t, Provider("dev"),
			fmt.Sprintf(`{"base_url":"%s://%s","tls":{"insecure":true}}`, scheme, s.Listener.Addr()))
		check := func(r *proto.Reply) {
			t.Helper()
			total.Add(r.Counters)
			counter.Settle(t, func() nettest.Bytes { return total })
		}
		check(p.Do(call("connect", `{"query":{"status":"403"}}`)))
		check(p.Do(call("connect", "")))
		echo := listen(p, "send", `{"text":"`+strings.Repeat("x", 20_000)+`"}`)
		echo.Next()
		echo.Cancel()
		check(echo.Wait())
		total.Add(p.Do(call("send", `{"text":"nobody listens for the echo"}`)).Counters)
		check(p.Do(call("close", "")))

		// What arrives is charged to the call that listens, and not to one that only sends.
		background := listen(p, "connect", `{"path":"/greet"}`)
		background.Next()
		sent := p.Do(call("send", `{"text":"close 1000"}`)).Counters
		if sent[0] < 16 || sent[1] != 0 {
			t.Errorf("a send beside a listener was charged %v", sent)
		}
		total.Add(sent)
		check(background.Wait())

		// The closing handshake of a client that has ended is charged to a later connect.
		total.Add(p.Do(call("connect", "")).Counters)
		p.EndClient(0)
		counter.Settle(t, func() nettest.Bytes {
			total.Add(p.Do(sdktest.Call{Action: "connect", Client: 1}).Counters)
			total.Add(p.Do(sdktest.Call{Action: "close", Client: 1}).Counters)
			return total
		})
	}
}

func TestActionsAreDescribedByTheirHandshake(t *testing.T) {
	t.Parallel()
	s := serve(t, func(s *httptest.Server) {
		accept := s.Config.Handler
		s.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Request-Id", fmt.Sprint(r.Header["Traceparent"], r.Header["Baggage"]))
			if r.URL.Path == "/full" {
				http.Error(w, "no room", http.StatusServiceUnavailable)
				return
			}
			accept.ServeHTTP(w, r)
		})
		s.Start()
	})
	p := sdktest.Start(t, Provider("dev"), fmt.Sprintf(`{"base_url":%q}`, s.URL))
	check := func(r *proto.Reply, want string) {
		t.Helper()
		d := r.Details
		got := fmt.Sprintf("%s %s %d %s|%s", d.Method, d.Url, d.GetStatus(), d.RequestId, d.Reply)
		if got != strings.Replace(want, "@", "ws://"+s.Listener.Addr().String(), 1) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	check(p.Do(call("connect", `{"path":"/full"}`)), "GET @/full 503 [] []|no room\n")
	traced := call("connect", `{"path":"/chat","headers":{"baggage":"a=1"}}`)
	traced.Span = &proto.SpanContext{TraceId: []byte("0000000000000000"), SpanId: []byte("11111111"), Sampled: true}
	const id = "[00-30303030303030303030303030303030-3131313131313131-01] [a=1,simload.run=test-run]"
	check(p.Do(traced), "GET @/chat 101 "+id+"|")
	echo := listen(p, "send", `{"text":"hi"}`)
	echo.Next()
	echo.Cancel()
	check(echo.Wait(), "SEND @/chat 0 "+id+"|hi")
	check(p.Do(call("close", "")), "CLOSE @/chat 0 "+id+"|")
	s.Close()
	check(p.Do(call("connect", `{"path":"/gone"}`)), "GET @/gone 0 |")
}
