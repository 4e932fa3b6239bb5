package http1

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestTLSConnectionsAreReusedUntilClosed(t *testing.T) {
	s := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.RemoteAddr)
	}))
	defer s.Close()
	config := s.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	config.ServerName = "127.0.0.1"
	p := NewPool(s.Listener.Addr().String(), config, 0)
	defer p.Close()
	peer := func() string {
		resp, err := p.Exchange(t.Context(), Request{Text: []byte("GET / HTTP/1.1\r\nHost: a\r\n\r\n")}, Keep{Body: true})
		if err != nil {
			t.Fatal(err)
		}
		return resp.Body
	}
	first, second := peer(), peer()
	s.CloseClientConnections()
	if third := peer(); first != second || second == third {
		t.Errorf("requests came from %s, %s and %s", first, second, third)
	}
}

func TestOwnLimitsComeWithARemedy(t *testing.T) {
	for errno, want := range map[error]string{errnoNoPort: "range of ports", errnoNoFiles: "ulimit -n"} {
		err := classify(&net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errno)}, "127.0.0.1:80")
		if !strings.HasPrefix(err.Error(), "simload has no") || !strings.Contains(err.Error(), want) {
			t.Errorf("%v gave %v", errno, err)
		}
	}
}
