package socket

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/simload/simload/plugins/sdk/sdktest"
)

func TestHandshakeIsSentAsGivenAndTracedWithoutCredentials(t *testing.T) {
	s, p := start(t, `,"headers":{"x-a":"provider","x-b":"provider"}`)
	c := call("connect",
		`{"path":"/a%2F b","query":{"q":"&"},"bearer":"secret","headers":{"X-B":"own"},"subprotocols":["v1","v2"]}`)
	c.Trace = true
	r := p.Do(c)
	want(t, r, "OK", `"status":101`, `"subprotocol":"v2"`, "> GET ws://", "> Authorization: (sensitive)",
		"< 101 Switching")
	if r.TimingsNs[0] <= 0 || r.TimingsNs[1] != 0 || r.TimingsNs[2] < r.TimingsNs[0] {
		t.Errorf("timings: %v", r.TimingsNs)
	}
	h := <-s.handshakes
	got := h.RequestURI
	for _, name := range []string{"X-A", "X-B", "Authorization", "User-Agent", "X-Simload-Run"} {
		got += "|" + h.Header.Get(name)
	}
	if got != "/a%2F%20b?q=%26|provider|own|Bearer secret|simload/dev|test-run" {
		t.Errorf("the server got %s", got)
	}
}

func TestRefusalsAreNotFollowed(t *testing.T) {
	s, p := start(t, "")
	for _, status := range []string{"200", "302", "401"} {
		want(t, p.Do(call("connect", `{"query":{"status":"`+status+`"}}`)), "REJECTED status_"+status, `"status":`+status)
	}
	if len(s.handshakes) != 3 {
		t.Errorf("%d handshakes for 3 calls", len(s.handshakes))
	}
}

func TestTLS(t *testing.T) {
	s := serve(t, (*httptest.Server).StartTLS)
	url := strings.Replace(s.URL, "https", "wss", 1)
	p := sdktest.Start(t, Provider("dev"), fmt.Sprintf(`{"base_url":%q}`, url))
	want(t, p.Do(call("connect", "")), "FAILED tls", "ca_file")
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
	p.Configure(fmt.Sprintf(`{"base_url":%q,"tls":{"ca_file":{"content":%q}}}`, url,
		base64.StdEncoding.EncodeToString(ca)))
	want(t, listen(p, "connect", `{"path":"/greet"}`).Next(), "MESSAGE", "hello")
}

func TestEveryListenerHearsEveryMessageAndMayLeave(t *testing.T) {
	s, p := start(t, "")
	early := listen(p, "send", `{"json":{"n":2733382000000000049}}`)
	held := listen(p, "connect", "")
	for _, l := range []*sdktest.Pending{early, held} {
		want(t, l.Next(), "MESSAGE", `"json":{"n":2733382000000000049}`, `"binary":null`)
	}
	early.Cancel()
	want(t, early.Wait(), "CANCELLED")
	want(t, p.Do(call("send", `{"binary":"AP8="}`)), "OK")
	want(t, held.Next(), "MESSAGE", `{"text":null,"json":null,"binary":"AP8="}`)
	held.Cancel()
	want(t, held.Wait(), "CANCELLED", `"status":101`)
	for i := range 200 {
		text := fmt.Sprintf(`"text":"%d"`, i)
		asking := listen(p, "send", "{"+text+"}")
		want(t, asking.Next(), "MESSAGE", text)
		asking.Cancel()
		asking.Wait()
	}
	if len(s.handshakes) != 1 || len(s.closes) != 0 {
		t.Errorf("%d handshakes and %d closes", len(s.handshakes), len(s.closes))
	}
}

func TestPingsAreAnsweredBehindMessagesThatNobodyHears(t *testing.T) {
	s, p := start(t, `,"max_message_bytes":10`)
	want(t, p.Do(call("connect", "")), "OK")
	conn := <-s.conns
	if err := conn.Write(t.Context(), websocket.MessageText, make([]byte, 1<<20)); err != nil {
		t.Fatal(err)
	}
	if err := conn.Ping(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestHowAConnectionEnds(t *testing.T) {
	_, p := start(t, `,"max_message_bytes":10`)
	for order, outcome := range map[string][]string{
		"close 1000":  {"OK", `"close_code":1000`},
		"close 4001":  {"REJECTED close_4001", `"close_code":4001`},
		"drop":        {"FAILED connection_closed"},
		"eleven long": {"FAILED reply_too_large", "max_message_bytes"},
	} {
		held := listen(p, "connect", "")
		want(t, listen(p, "send", `{"text":"`+order+`"}`).Wait(), outcome[0], outcome[1:]...)
		want(t, held.Wait(), outcome[0], outcome[1:]...)
		want(t, p.Do(call("close", "")), "REJECTED not_connected")
	}
}

func TestConnectionsBelongToAClientAndAName(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for a timeout")
	}
	s, p := start(t, "")
	wantClose := func(code websocket.StatusCode) {
		t.Helper()
		if got := <-s.closes; got != code {
			t.Errorf("the server saw the code %d, want %d", got, code)
		}
	}
	a := listen(p, "connect", `{"name":"a","path":"/greet"}`)
	want(t, a.Next(), "MESSAGE", "hello")
	want(t, p.Do(call("connect", `{"name":"b"}`)), "OK")
	stranger := p.Do(sdktest.Call{Action: "send", Varying: `{"name":"a","text":"x"}`, Client: 7, Timeout: 3 * time.Second})
	want(t, stranger, "FAILED not_connected")
	if stranger.QueuedNs < stranger.ServiceNs {
		t.Errorf("the wait counts as service time: %v", stranger)
	}
	want(t, p.Do(call("close", `{"name":"a","code":4000}`)), "OK")
	wantClose(4000)
	want(t, a.Next(), "OK", `"close_code":4000`)
	want(t, p.Do(call("connect", `{"name":"b"}`)), "OK")
	wantClose(websocket.StatusGoingAway)
	want(t, listen(p, "send", `{"name":"b","text":"x"}`).Next(), "MESSAGE")
	p.EndClient(0)
	wantClose(websocket.StatusGoingAway)
}

func TestASendThatNeverHadAConnectionIsNotSent(t *testing.T) {
	_, p := start(t, "")
	waiting := p.Begin(call("send", `{"text":"x"}`))
	waiting.Cancel()
	want(t, waiting.Wait(), "NOT_SENT")
}

func TestNothingGoesToAnEarlierBaseURL(t *testing.T) {
	_, p := start(t, "")
	held := listen(p, "connect", `{"path":"/greet"}`)
	want(t, held.Next(), "MESSAGE")
	p.Configure(fmt.Sprintf(`{"base_url":%q}`, serve(t, (*httptest.Server).Start).URL))
	asking := listen(p, "send", `{"text":"x"}`)
	want(t, held.Next(), "OK", `"close_code":1001`)
	want(t, p.Do(call("connect", "")), "OK")
	want(t, asking.Next(), "MESSAGE", `"text":"x"`)
}

func TestBadArgumentsAreNamed(t *testing.T) {
	_, p := start(t, "")
	for _, c := range [][3]string{
		{"", `{"base_url":"ftp://127.0.0.1"}`, "ws://"},
		{"", `{"base_url":"ws://u:p@127.0.0.1"}`, "password"},
		{"connect", `{"path":"ws://127.0.0.1/"}`, "whole URL"},
		{"connect", `{"bearer":"a\r\nb"}`, "line break"},
		{"connect", `{"subprotocols":["a b"]}`, "one word"},
		{"send", `{}`, "nothing to send"},
		{"close", `{"code":1006}`, "3000 to 4999"},
		{"close", `{"reason":"` + strings.Repeat("x", 124) + `"}`, "123 bytes"},
	} {
		if got := p.Validate(sdktest.Call{Action: c[0], Constants: c[1]}).String(); !strings.Contains(got, c[2]) {
			t.Errorf("%s %s gave %q, want %q", c[0], c[1], got, c[2])
		}
	}
}
