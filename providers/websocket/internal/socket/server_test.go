package socket

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/simload/simload/plugins/proto"
	"github.com/simload/simload/plugins/sdk/sdktest"
)

// server echoes messages, except those that are commands to it.
type server struct {
	*httptest.Server
	handshakes chan *http.Request
	conns      chan *websocket.Conn
	closes     chan websocket.StatusCode
}

func serve(t *testing.T, start func(*httptest.Server)) *server {
	s := &server{
		handshakes: make(chan *http.Request, 99), conns: make(chan *websocket.Conn, 99),
		closes: make(chan websocket.StatusCode, 99),
	}
	s.Server = httptest.NewUnstartedServer(s)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	start(s.Server)
	t.Cleanup(s.Close)
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.handshakes <- r
	if status, err := strconv.Atoi(r.URL.Query().Get("status")); err == nil {
		w.Header().Set("Location", "/")
		w.WriteHeader(status)
		return
	}
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"v2"}})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	s.conns <- conn
	if r.URL.Path == "/greet" {
		_ = conn.Write(context.Background(), websocket.MessageText, []byte("hello"))
	}
	for err == nil {
		err = obey(conn)
	}
	s.closes <- websocket.CloseStatus(err)
}

func obey(conn *websocket.Conn) error {
	kind, bytes, err := conn.Read(context.Background())
	if err != nil {
		return err
	}
	switch order, code, _ := strings.Cut(string(bytes), " "); order {
	case "close":
		n, _ := strconv.Atoi(code)
		return conn.Close(websocket.StatusCode(n), "")
	case "drop":
		return conn.CloseNow()
	}
	return conn.Write(context.Background(), kind, bytes)
}

func start(t *testing.T, more string) (*server, *sdktest.Provider) {
	s := serve(t, (*httptest.Server).Start)
	return s, sdktest.Start(t, Provider("dev"), fmt.Sprintf(`{"base_url":%q%s}`, s.URL, more))
}

func call(action, arguments string) sdktest.Call {
	return sdktest.Call{Action: action, Varying: arguments}
}

func listen(p *sdktest.Provider, action, arguments string) *sdktest.Pending {
	return p.Begin(sdktest.Call{Action: action, Varying: arguments, OnMessage: true})
}

// want checks a reply's status and kind, and that its result, trace or error holds each text.
func want(t *testing.T, r *proto.Reply, outcome string, texts ...string) {
	t.Helper()
	if got := strings.TrimSpace(r.Status.String() + " " + r.ErrorKind); got != outcome {
		t.Fatalf("want %s, got %v", outcome, r)
	}
	for _, text := range texts {
		if !strings.Contains(string(r.Result)+r.Trace+r.Error, text) {
			t.Errorf("want %q in %v", text, r)
		}
	}
}
