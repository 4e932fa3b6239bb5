// Package nettest counts the bytes on a test server's own connections.
package nettest

import (
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// Counter counts the bytes that servers read and write. The zero value is ready for use.
type Counter struct{ read, written atomic.Int64 }

// Bytes is a count, named from the client's side.
type Bytes struct{ Sent, Received int64 }

// Add adds the values of a reply's counters, bytes_sent and bytes_received.
func (b *Bytes) Add(counters []int64) {
	b.Sent += counters[0]
	b.Received += counters[1]
}

// Bytes returns what has been counted so far.
func (c *Counter) Bytes() Bytes { return Bytes{Sent: c.read.Load(), Received: c.written.Load()} }

// Listener counts the connections that l accepts. To count inside TLS, give it a listener from tls.NewListener.
func (c *Counter) Listener(l net.Listener) net.Listener { return listener{l, c} }

// Conn counts a connection.
func (c *Counter) Conn(of net.Conn) net.Conn { return conn{of, c} }

type listener struct {
	net.Listener
	counter *Counter
}

func (l listener) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.counter.Conn(accepted), nil
}

type conn struct {
	net.Conn
	counter *Counter
}

func (c conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.counter.read.Add(int64(n))
	return n, err
}

// Write counts first, so that what a client has received is always counted.
func (c conn) Write(p []byte) (int, error) {
	c.counter.written.Add(int64(len(p)))
	n, err := c.Conn.Write(p)
	c.counter.written.Add(int64(n - len(p)))
	return n, err
}

// Settle calls flush, which makes one more call and returns the client's total, until that equals the server's. On a
// multiplexed connection, frames that follow one call's end are charged to the next.
func (c *Counter) Settle(t testing.TB, flush func() Bytes) {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		got, want := flush(), c.Bytes()
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("the client counted %+v, and the server %+v", got, want)
		}
	}
}
