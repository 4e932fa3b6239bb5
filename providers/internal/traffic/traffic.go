// Package traffic counts the bytes that pass over connections, for the counters bytes_sent and bytes_received.
package traffic

import (
	"io"
	"net"
	"sync/atomic"
)

// Bytes is a count of the bytes in each direction.
type Bytes struct{ Sent, Received int64 }

// Add adds other to b.
func (b *Bytes) Add(other Bytes) {
	b.Sent += other.Sent
	b.Received += other.Received
}

// Take returns the count, and sets it to zero.
func (b *Bytes) Take() (taken Bytes) {
	taken, *b = *b, Bytes{}
	return taken
}

// Meter holds the bytes that no call has been charged for yet. It is safe for concurrent use.
type Meter struct{ sent, received atomic.Int64 }

// Add adds to the bytes that are held.
func (m *Meter) Add(b Bytes) {
	m.sent.Add(b.Sent)
	m.received.Add(b.Received)
}

// Take returns the bytes since it was last called.
func (m *Meter) Take() Bytes { return Bytes{take(&m.sent), take(&m.received)} }

// TakeSent is Take for the sent bytes alone.
func (m *Meter) TakeSent() Bytes { return Bytes{Sent: take(&m.sent)} }

// TakeReceived is Take for the received bytes alone.
func (m *Meter) TakeReceived() Bytes { return Bytes{Received: take(&m.received)} }

// take leaves a negative count, which a failed write can cause, to be set against later bytes.
func take(count *atomic.Int64) int64 {
	for {
		n := count.Load()
		if n <= 0 {
			return 0
		}
		taken := count.CompareAndSwap(n, 0)
		if taken {
			return n
		}
	}
}

// Stream counts what is read from In and written to Out.
type Stream struct {
	In    io.Reader
	Out   io.Writer
	Meter *Meter
}

func (s Stream) Read(p []byte) (int, error) {
	n, err := s.In.Read(p)
	s.Meter.received.Add(int64(n))
	return n, err
}

// Write counts before it writes, since another goroutine may have the answer before the write returns.
func (s Stream) Write(p []byte) (int, error) {
	s.Meter.sent.Add(int64(len(p)))
	n, err := s.Out.Write(p)
	if n < len(p) {
		s.Meter.sent.Add(int64(n - len(p)))
	}
	return n, err
}

// Conn counts what is read from a connection and written to it.
type Conn struct {
	net.Conn
	Meter *Meter
}

func (c Conn) Read(p []byte) (int, error)  { return Stream{In: c.Conn, Meter: c.Meter}.Read(p) }
func (c Conn) Write(p []byte) (int, error) { return Stream{Out: c.Conn, Meter: c.Meter}.Write(p) }
