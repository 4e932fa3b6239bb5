// Package h2 is the client's side of one HTTP/2 connection (RFC 9113). It never dials and never sends a request twice.
//
// One goroutine reads frames, and another, which runs only while there is something to send, writes the frames of many
// streams at once. Callers never touch the socket, so a server that stops reading or writing cannot keep them from
// closing a stream.
package h2

import (
	"bytes"
	"cmp"
	"io"
	"math"
	"sync"
	"time"

	"golang.org/x/net/http2"

	"github.com/simload/simload/providers/internal/traffic"
)

// These values are fixed by the protocol.
const (
	defaultWindow    = 65535
	defaultTableSize = 4096
	maxWindow        = math.MaxInt32
	maxStreamID      = math.MaxInt32
	frameHeaderBytes = 9
	// maxFrameBytes is the largest payload that every endpoint accepts. No larger one is sent or accepted, so the
	// server's SETTINGS_MAX_FRAME_SIZE changes nothing.
	maxFrameBytes = 16 << 10
)

const (
	// streamWindow bounds how much of a body is held for a caller that has not read it yet.
	streamWindow = 4 << 20
	// connectionWindow is renewed as data arrives, so that a slow caller holds up no other stream.
	connectionWindow = 1 << 30
	// usualMaxStreams is assumed until the server's settings arrive. RFC 9113 recommends that servers allow as many.
	usualMaxStreams = 100
	// unlimitedMaxStreams is the limit for a server that states none.
	unlimitedMaxStreams = 1000
	// closeTimeout is how long a connection that is ending waits for its last write, or for its last read.
	closeTimeout = time.Second
)

// Options configure a connection.
type Options struct {
	// MaxHeaderBytes bounds the headers of a response, counted as for SETTINGS_MAX_HEADER_LIST_SIZE.
	MaxHeaderBytes int
	// MaxStreams, if set, lowers the limit on streams that is assumed until the server's settings arrive.
	MaxStreams int
	// IdleTimeout is how long the connection may be without streams and still be used. Zero is no limit.
	IdleTimeout time.Duration
	// Changed, if set, is called when a stream may have become free, and when the connection has closed. It must not
	// block or use the connection.
	Changed func()
}

// Conn is a connection. Its methods may be called concurrently.
type Conn struct {
	socket  io.ReadWriteCloser
	options Options

	mu sync.Mutex // guards all that follows, and the connection's streams
	// active counts the streams that are reserved or open. streams holds the open ones, whose HEADERS have been encoded.
	active     int
	streams    map[uint32]*Stream
	nextID     uint32
	framesRead uint64
	bytes      traffic.Bytes // of the frames that belong to no open stream, since a stream's End last took them
	// unconfirmed counts the streams that were cancelled with no sign of life from the server. They count against
	// maxStreams until a frame arrives, so that a dead connection is not used forever.
	unconfirmed int

	// These are the server's settings.
	maxStreams, maxHeaderBytes int
	initialWindow              int64

	sendWindow         int64
	waiting, uploading streamQueue   // the streams that have HEADERS to send, and those that have DATA and may send it
	framer             *http2.Framer // it writes to out
	encoder            *requestEncoder
	out                *bytes.Buffer // the frames for the next write; nil unless the writer is running
	queuedAcks         int           // the answers to PING and SETTINGS in out

	idleSince, resumedAt time.Time
	resumedAfter         time.Duration // the idle time before resumedAt; zero once the server has answered

	draining  bool  // no more streams may be reserved, but those that have been may still be sent
	retired   error // why the connection takes no more streams; nil while it does
	goingAway bool  // the server has sent GOAWAY
	closing   bool  // every stream has ended, and the socket is closed after the last write
	closed    bool
}

// NewConn starts HTTP/2 on a socket, and returns it with a first stream reserved. Closing the socket must not block,
// and must interrupt its reads and writes.
func NewConn(socket io.ReadWriteCloser, options Options) (*Conn, *Stream) {
	c := &Conn{
		socket: socket, options: options, streams: map[uint32]*Stream{}, nextID: 1, encoder: newRequestEncoder(),
		maxStreams: min(cmp.Or(options.MaxStreams, usualMaxStreams), usualMaxStreams), maxHeaderBytes: math.MaxInt,
		initialWindow: defaultWindow, sendWindow: defaultWindow,
	}
	c.framer = http2.NewFramer(frameSink{c}, nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queuePreface()
	go newReader(c).run()
	return c, c.newStream()
}

// Reserve returns a new stream, or nil if the connection is full or takes no more. If no stream is left that could make
// room by ending, or the connection has been idle for too long, Reserve closes it.
func (c *Conn) Reserve() *Stream {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.retired != nil || c.draining {
		return nil
	}
	full := c.active+c.unconfirmed >= c.maxStreams
	if c.active == 0 {
		c.resumedAt = time.Now()
		c.resumedAfter = c.resumedAt.Sub(c.idleSince)
		if timeout := c.options.IdleTimeout; full || timeout > 0 && c.resumedAfter >= timeout {
			c.closeNow(ErrClosed)
			return nil
		}
	}
	if full {
		return nil
	}
	return c.newStream()
}

// Drain makes the connection close once the streams that are reserved or open have ended. The caller must hold one.
func (c *Conn) Drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draining = true
}

// MaxStreams returns how many streams the server allows at once.
func (c *Conn) MaxStreams() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.maxStreams
}

// Resumed returns how long the connection had been without streams when it was last taken into use, and how long ago
// that was. idleFor is zero if the server has begun a response since.
func (c *Conn) Resumed() (idleFor, ago time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resumedAfter, time.Since(c.resumedAt)
}

// Closed reports whether the socket has been closed.
func (c *Conn) Closed() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

// Close closes the socket at once, and fails every stream.
func (c *Conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeNow(ErrClosed)
}

// The methods below require c.mu.

func (c *Conn) notify() {
	if c.options.Changed != nil {
		c.options.Changed()
	}
}

// retire makes the connection take no more streams. It closes once those that are open have ended.
func (c *Conn) retire(cause error) {
	if c.retired == nil {
		c.retired = cause
	}
	for c.waiting.first != nil {
		c.waiting.first.finish(UnprocessedError{cause})
	}
	c.closeIfDrained()
}

func (c *Conn) closeIfDrained() {
	if c.retired != nil && len(c.streams) == 0 {
		c.closeAfterGoAway(http2.ErrCodeNo, c.retired)
	}
}

// closeAfterGoAway fails every stream, and closes the socket once the server has been told why.
func (c *Conn) closeAfterGoAway(code http2.ErrCode, cause error) {
	if c.closing {
		return
	}
	c.failStreams(cause)
	_ = c.framer.WriteGoAway(0, code, nil)
	time.AfterFunc(closeTimeout, c.Close)
}

func (c *Conn) closeNow(cause error) {
	if c.closed {
		return
	}
	c.failStreams(cause)
	c.socket.Close()
	c.closed = true
	c.notify()
}

func (c *Conn) failStreams(cause error) {
	c.closing = true
	c.retire(cause)
	for _, s := range c.streams {
		s.finish(cause)
	}
}
