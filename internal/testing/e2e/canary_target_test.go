//go:build unix

package e2e

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"github.com/jackc/pgx/v5/pgproto3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	grpcstatus "google.golang.org/grpc/status"
)

// canaryTarget is a server that issues secrets, and quotes in its errors the secrets that it receives.
type canaryTarget struct {
	canaries *canaries
	received *lockedBuffer
}

// echoCanaries records a request, and returns an error text with its canaries, decoded and with any numeric suffix.
func (s canaryTarget) echoCanaries(request string) string {
	fmt.Fprintln(s.received, request)
	values, repeated := s.canaries.all(), []string{"refused"}
	for name := range s.canaries.search([]byte(request)) {
		word := regexp.MustCompile(regexp.QuoteMeta(values[name]) + `\d*`).FindString(request)
		repeated = append(repeated, max(word, values[name]))
	}
	return strings.Join(repeated, " ")
}

func (s canaryTarget) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request, _ := httputil.DumpRequest(r, true) // a halt may cut a request short
	repeated, plant := s.echoCanaries(string(request)), s.canaries.plant
	switch r.URL.Path {
	case "/login":
		http.SetCookie(w, &http.Cookie{Name: "visit", Value: plant("Set-Cookie")})
		fmt.Fprintf(w, `{"a": %q, "b": {"inner": %q}, "c": %q, "d": %q}`,
			plant("captured token"), plant("token nested in state"), plant("token built into a header"),
			plant("state listed as sensitive"))
	case "/shared":
		fmt.Fprintf(w, `{"a": %q}`, plant("shared client's token"))
	case "/invitation":
		fmt.Fprintf(w, `{"a": %q}`, plant("token passed through a queue"))
	case "/account":
		fmt.Fprintf(io.MultiWriter(w, s.received), `{"balance": -1, "note": %q}`, plant(accountBody))
	case "/probe":
		fmt.Fprintf(io.MultiWriter(w, s.received), `{"healthy": 0, "note": %q}`, plant("probe's reply"))
	case "/socket":
		s.pushToken(w, r)
	default:
		http.Error(w, repeated, http.StatusInternalServerError)
	}
}

func (s canaryTarget) pushToken(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	message := fmt.Appendf(nil, `{"a": %q}`, s.canaries.plant("token from a WebSocket message"))
	_ = conn.Write(r.Context(), websocket.MessageText, message) // the client may have left
	<-conn.CloseRead(r.Context()).Done()
}

// serveTLS counts the client's key as received once a handshake has proved that the client has it.
func (s canaryTarget) serveTLS(t *testing.T, clientKey string) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(s.received, clientKey)
		s.ServeHTTP(w, r)
	}))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func (s canaryTarget) serveGRPC(t *testing.T) string {
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		sent, _ := metadata.FromIncomingContext(stream.Context())
		return grpcstatus.Error(codes.Unauthenticated, s.echoCanaries(fmt.Sprint(map[string][]string(sent))))
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

// refuseLogin speaks just enough of PostgreSQL's protocol to be given the password.
func (s canaryTarget) refuseLogin(conn net.Conn) {
	backend := pgproto3.NewBackend(conn, conn)
	if _, err := backend.ReceiveStartupMessage(); err != nil {
		return
	}
	backend.Send(&pgproto3.AuthenticationCleartextPassword{})
	_ = backend.Flush() // Receive fails too
	message, _ := backend.Receive()
	if login, ok := message.(*pgproto3.PasswordMessage); ok {
		backend.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: "28P01", Message: s.echoCanaries(login.Password)})
		_ = backend.Flush() // the client may have left
	}
}

// recordingRelay forwards TCP connections, and records each direction of each separately so that no message is split.
type recordingRelay struct {
	server      string
	mu          sync.Mutex
	connections []*recordedConnection
}

type recordedConnection struct{ sent, answered lockedBuffer }

func (r *recordingRelay) forward(client net.Conn) {
	server, err := net.Dial("tcp", r.server)
	if err != nil {
		return
	}
	defer server.Close()
	recorded := &recordedConnection{}
	r.mu.Lock()
	r.connections = append(r.connections, recorded)
	r.mu.Unlock()
	// A copy ends with an error when either side leaves.
	go func() { _, _ = io.Copy(client, io.TeeReader(server, &recorded.answered)) }()
	_, _ = io.Copy(server, io.TeeReader(client, &recorded.sent))
}

func (r *recordingRelay) recorded() []*recordedConnection {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.connections)
}
