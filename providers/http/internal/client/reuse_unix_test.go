//go:build unix

package client

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// bufferedConn sends what is written only when it is flushed or read, so that several TLS records arrive together.
type bufferedConn struct {
	net.Conn
	out *bufio.Writer
}

func (c bufferedConn) Write(p []byte) (int, error) { return c.out.Write(p) }

func (c bufferedConn) Read(p []byte) (int, error) {
	_ = c.out.Flush()
	return c.Conn.Read(p)
}

// A spoiler makes a connection unusable after its first response, which it must flush. It may wait for answered, which
// is closed once the client has that response.
type spoiler func(raw bufferedConn, stream net.Conn, answered <-chan struct{})

var spoilers = map[string]spoiler{
	"half-closed": func(raw bufferedConn, _ net.Conn, answered <-chan struct{}) {
		_ = raw.out.Flush()
		<-answered
		_ = raw.Conn.(*net.TCPConn).CloseWrite()
	},
	"a stray response later": func(raw bufferedConn, stream net.Conn, answered <-chan struct{}) {
		_ = raw.out.Flush()
		<-answered
		send(reply(500, ""))(stream)
		_ = raw.out.Flush()
	},
	"a stray response with the first": func(raw bufferedConn, stream net.Conn, _ <-chan struct{}) {
		send(reply(500, ""))(stream)
		_ = raw.out.Flush()
	},
}

func TestNothingIsWrittenToAConnectionThatTheServerHasSpoiled(t *testing.T) {
	site, _ := secureSite(t, tls.NoClientCert, mirror)
	for scheme, config := range map[string]*tls.Config{"http": nil, "https": {Certificates: site.TLS.Certificates}} {
		for name, spoil := range spoilers {
			for _, size := range []int{10, 20 << 10, 100 << 10} {
				t.Run(fmt.Sprint(scheme, "/", name, "/", size), func(t *testing.T) { testSpoiled(t, config, spoil, size) })
			}
		}
	}
}

func testSpoiled(t *testing.T, config *tls.Config, spoil spoiler, size int) {
	var requests atomic.Int32
	answered, spoiled, later := make(chan struct{}), make(chan struct{}), make(chan int64, 1)
	url := serveRaw(t, func(c net.Conn) {
		raw := bufferedConn{c, bufio.NewWriter(c)}
		var stream net.Conn = raw
		if config != nil {
			stream = tls.Server(raw, config)
		}
		r, err := http.ReadRequest(bufio.NewReader(stream))
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, r.Body)
		send(ok)(stream)
		if requests.Add(1) > 1 {
			_ = raw.out.Flush()
			return
		}
		spoil(raw, stream, answered)
		close(spoiled)
		n, _ := io.Copy(io.Discard, c)
		later <- n
	})
	if config != nil {
		url = strings.Replace(url, "http", "https", 1)
	}
	p := start(t, url, `,"tls":{"insecure":true}`)
	equal(t, "first", read(p, 1, "", "status"), "200")
	close(answered)
	<-spoiled
	equal(t, "second", read(p, 1, `{"method":"POST","body":"`+strings.Repeat("x", size)+`"}`, "status"), "200")
	equal(t, "bytes sent on the spoiled connection", <-later, 0)
	equal(t, "requests", requests.Load(), 2)
}
