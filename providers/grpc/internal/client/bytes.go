package client

import (
	"context"
	"encoding/binary"
	"net"
	"sync"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/credentials"

	"github.com/simload/simload/providers/internal/traffic"
)

// The grpc package reports the sizes of messages, but not those of a request's headers or of frames. So this file
// follows the HTTP/2 frames of a connection, and counts them by stream.

const (
	frameHeaderBytes = 9
	// sweepInterval is the least time that a stream which has ended waits for its call to take its bytes.
	sweepInterval = 10 * time.Second
)

// countingCredentials counts the bytes inside the security of a channel's connections.
type countingCredentials struct {
	credentials.TransportCredentials
	unclaimed *traffic.Meter
}

func (c countingCredentials) ClientHandshake(ctx context.Context, authority string,
	socket net.Conn) (net.Conn, credentials.AuthInfo, error) {
	stream, info, err := c.TransportCredentials.ClientHandshake(ctx, authority, socket)
	if err != nil {
		return nil, nil, err
	}
	return newCountingConn(stream, c.unclaimed), info, nil
}

// countingConn counts the bytes of each stream of an HTTP/2 connection.
type countingConn struct {
	net.Conn
	unclaimed *traffic.Meter // gets the bytes that belong to no call

	mu      sync.Mutex
	in, out frameScanner
	streams map[uint32]streamBytes // from a stream's first frame until its bytes are taken
	lastID  uint32                 // of the latest stream
	sweptAt time.Time
}

type streamBytes struct {
	traffic.Bytes
	ended, endedBeforeSweep bool
}

func newCountingConn(conn net.Conn, unclaimed *traffic.Meter) *countingConn {
	return &countingConn{
		Conn: conn, unclaimed: unclaimed, streams: map[uint32]streamBytes{},
		out: frameScanner{remaining: len(http2.ClientPreface)}, sweptAt: time.Now(),
	}
}

// connAddr is a connection's local address. That is all that the grpc package tells a call of its connection.
type connAddr struct {
	net.Addr
	conn *countingConn
}

func (c *countingConn) LocalAddr() net.Addr { return connAddr{c.Conn.LocalAddr(), c} }

func (c *countingConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.in.scan(p[:n], func(f frameHeader, size int64) {
		ends := f.kind == http2.FrameRSTStream || f.kind == http2.FrameHeaders && f.flags.Has(http2.FlagHeadersEndStream)
		c.count(f.stream, traffic.Bytes{Received: size}, ends)
	})
	return n, err
}

// Write counts before it writes, since a call may have its answer before the write returns.
func (c *countingConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	c.out.scan(p, func(f frameHeader, size int64) {
		if f.kind == http2.FrameHeaders && f.stream > c.lastID {
			c.lastID, c.streams[f.stream] = f.stream, streamBytes{}
		}
		c.count(f.stream, traffic.Bytes{Sent: size}, f.kind == http2.FrameRSTStream)
	})
	c.mu.Unlock()
	return c.Conn.Write(p)
}

// count adds bytes to a stream. The caller must hold c.mu.
func (c *countingConn) count(id uint32, bytes traffic.Bytes, ends bool) {
	s, known := c.streams[id]
	if !known {
		c.unclaimed.Add(bytes)
		return
	}
	s.Add(bytes)
	s.ended = s.ended || ends
	c.streams[id] = s
}

// peek returns a stream's bytes so far.
func (c *countingConn) peek(id uint32) traffic.Bytes {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.streams[id].Bytes
}

// take returns a stream's bytes. Any later ones are unclaimed.
func (c *countingConn) take(id uint32, now time.Time) traffic.Bytes {
	c.mu.Lock()
	defer c.mu.Unlock()
	bytes := c.streams[id].Bytes
	delete(c.streams, id)
	if now.Sub(c.sweptAt) >= sweepInterval {
		c.sweptAt = now
		c.sweep()
	}
	return bytes
}

// sweep forgets the streams that no call will take: those that were written after their call had been cancelled, and
// those that the server refused and the grpc package sent again. The caller must hold c.mu.
func (c *countingConn) sweep() {
	for id, s := range c.streams {
		switch {
		case s.endedBeforeSweep:
			c.unclaimed.Add(s.Bytes)
			delete(c.streams, id)
		case s.ended:
			s.endedBeforeSweep = true
			c.streams[id] = s
		}
	}
}

type frameHeader struct {
	kind   http2.FrameType
	flags  http2.Flags
	stream uint32
}

// frameScanner finds the frames in one direction of a connection, however its bytes are split.
type frameScanner struct {
	frame     frameHeader
	remaining int // the bytes of frame that are still to come
	next      [frameHeaderBytes]byte
	filled    int // how much of next has come
}

// scan calls count for each part of a frame in p. A header counts once all of it has come.
func (s *frameScanner) scan(p []byte, count func(f frameHeader, size int64)) {
	for len(p) > 0 {
		headerBytes := 0
		if s.remaining == 0 {
			n := copy(s.next[s.filled:], p)
			p, s.filled = p[n:], s.filled+n
			if s.filled < frameHeaderBytes {
				return
			}
			s.beginFrame()
			headerBytes = frameHeaderBytes
		}
		n := min(s.remaining, len(p))
		p, s.remaining = p[n:], s.remaining-n
		count(s.frame, int64(headerBytes+n))
	}
}

// beginFrame decodes next (RFC 9113, 4.1).
func (s *frameScanner) beginFrame() {
	const reservedBit = 1 << 31
	h := &s.next
	s.frame = frameHeader{http2.FrameType(h[3]), http2.Flags(h[4]), binary.BigEndian.Uint32(h[5:]) &^ reservedBit}
	s.remaining, s.filled = int(binary.BigEndian.Uint32(h[:])>>8), 0
}
