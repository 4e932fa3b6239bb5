package transport

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/traffic"
)

const (
	readBufferBytes = 4 << 10
	// largeRequestBytes is the size past which a write may have to wait for the server to read.
	largeRequestBytes = 64 << 10
	// maxHeldBytes is the size up to which a request is sent by the read of its response.
	maxHeldBytes = 8 << 10
)

// conn is an HTTP/1.1 connection, which carries one exchange at a time.
type conn struct {
	dialedConn
	*buffers    // nil while the connection is idle
	used        bool
	gotResponse bool          // a byte has arrived since the last request was sent
	upload      *upload       // nil unless the request is large
	bytes       traffic.Bytes // of the current exchange, without an upload

	idleSince time.Duration // the value of clock() when the last exchange ended
	idleFor   time.Duration // how long the connection had been idle when the current exchange began
	maxIdle   time.Duration // the longest idle time that the server's Keep-Alive header allows
}

// upload is the writing of a large request. Its other fields may be read once done is closed.
type upload struct {
	done    chan struct{}
	written int
	err     error
}

func newConn(dialed dialedConn) *conn {
	c := &conn{dialedConn: dialed, maxIdle: forever}
	c.acquireBuffers()
	return c
}

// buffers are what a connection needs during an exchange. It has them only then, so that idle connections are small.
type buffers struct {
	in     responseReader
	out    []byte // for socket.HoldWrites
	traced []byte // a request with its traceparent
}

var bufferPool = sync.Pool{
	New: func() any { return &buffers{in: responseReader{Reader: bufio.NewReaderSize(nil, readBufferBytes)}} },
}

func (c *conn) acquireBuffers() {
	c.buffers = bufferPool.Get().(*buffers)
	c.in.Reset(c)
}

// Read reads the connection, and counts the bytes.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.stream.Read(p)
	c.bytes.Received += int64(n)
	return n, err
}

// takeBytes returns the bytes of the last exchange. If an upload may be going on, the socket must be closed first.
func (c *conn) takeBytes() traffic.Bytes {
	if u := c.upload; u != nil {
		<-u.done
		c.bytes.Sent, c.upload = int64(u.written), nil
	}
	return c.bytes.Take()
}

// releaseBuffers returns the buffers to the pool. They must hold no unread data.
func (c *conn) releaseBuffers() {
	c.in.Reset(nil)
	bufferPool.Put(c.buffers)
	c.buffers = nil
}

// exchange sends a request and reads its response into resp, and reports whether the connection can carry another. It
// returns errStale, having sent nothing, if the server has closed the connection or sent on it since the last response.
func (c *conn) exchange(ctx context.Context, req *Request, opts *ReadOptions, t *Stats,
	resp *Response) (reusable bool, err error) {
	sendErr := c.sendRequest(req)
	c.used, c.gotResponse = true, false
	if errors.Is(sendErr, errStale) {
		return false, errStale
	}
	// Even if the write failed, the server may have answered, say with 413, before it closed the connection.
	_, err = c.in.Peek(1)
	if heldErr := c.socket.EndHold(); heldErr != nil {
		sendErr, c.bytes.Sent = heldErr, 0
	}
	if errors.Is(sendErr, errStale) {
		return false, errStale
	}
	if err == nil {
		reusable, err = c.receive(ctx, req.Method, opts, t, resp)
	}
	if err != nil || resp.Status == http.StatusRequestTimeout && !reusable {
		if err := c.exchangeError(sendErr, err); err != nil {
			return false, err
		}
	}
	written := c.finishWriting(resp.Status)
	if !written && !resp.Streamed && resp.Status < http.StatusMultipleChoices && ctx.Err() != nil {
		// The server accepted the request, and then stopped reading it.
		return false, ctx.Err()
	}
	if resp.Location == "" {
		sdk.StopClock(ctx)
	}
	if opts.Headers {
		resp.Headers = c.in.headers()
	}
	return reusable && written && sendErr == nil, nil
}

// exchangeError returns the error for an exchange that got no response. It also handles a 408 followed by a close
// (receiveErr is then nil), which is how some servers end an idle connection. It returns nil if the 408 is a real
// response.
func (c *conn) exchangeError(sendErr, receiveErr error) error {
	err := receiveErr
	// A TLS alert, such as the refusal of a client certificate, says more than the failed write.
	op, _ := errors.AsType[*net.OpError](receiveErr)
	isAlert := op != nil && op.Op == "remote error"
	if receiveErr != nil && sendErr != nil && !isAlert {
		err = sendErr
	}
	closed := receiveErr == nil || !c.gotResponse && network.IsClosed(err)
	waited := clock() - c.idleSince - c.idleFor
	if closed && isIdleClose(c.idleFor, waited) {
		return idleCloseError(waited)
	}
	return err
}

// sendRequest sends a request with its traceparent, if it has one.
func (c *conn) sendRequest(req *Request) error {
	if req.TraceParent.IsZero() {
		return c.send(req.Serialised, nil)
	}
	head, rest := req.Serialised[:req.HeadersEnd], req.Serialised[req.HeadersEnd:]
	if len(req.Serialised) > maxHeldBytes {
		// A large request gets no pooled buffer. It would make the buffer grow, and its upload may outlast the exchange.
		return c.send(appendTraceParent(slices.Clip(head), req.TraceParent), rest)
	}
	if c.stream == c.socket && c.holdWrites(len(req.Serialised)) {
		// Without TLS the held bytes are the request itself, which saves a copy.
		c.out = append(appendTraceParent(append(c.out, head...), req.TraceParent), rest...)
		c.bytes.Sent = int64(len(c.out))
		return nil
	}
	c.traced = append(appendTraceParent(append(c.traced[:0], head...), req.TraceParent), rest...)
	return c.send(c.traced, nil)
}

func appendTraceParent(head []byte, parent sdk.TraceParent) []byte {
	return append(parent.AppendTo(append(head, "traceparent: "...)), "\r\n"...)
}

// send writes a request, or leaves it with the socket for the next read to write. It may return errStale.
func (c *conn) send(request, rest []byte) error {
	if c.holdWrites(len(request) + len(rest)) {
		if _, err := c.stream.Write(request); err != nil {
			return errStale
		}
		c.bytes.Sent = int64(len(request))
		return nil
	}
	if c.used && !c.isQuiet() {
		return errStale
	}
	return c.write(request, rest)
}

// holdWrites makes the socket collect a request of the given size in c.out, and reports whether it does.
func (c *conn) holdWrites(size int) bool {
	return c.used && size <= maxHeldBytes && c.socket.HoldWrites(&c.out)
}

// isQuiet reports whether the connection is open, and has nothing to read.
func (c *conn) isQuiet() bool {
	// TLS may have buffered a record. A read whose deadline has passed finds that, and does not touch the socket.
	_ = c.socket.SetReadDeadline(processStart)
	_, err := c.in.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded) && c.socket.SetReadDeadline(time.Time{}) == nil && c.socket.IsQuiet()
}

// write writes a large request on another goroutine, since a server may answer before it has read all of it.
func (c *conn) write(request, rest []byte) error {
	if len(request)+len(rest) <= largeRequestBytes {
		n, err := c.stream.Write(append(request, rest...))
		c.bytes.Sent = int64(n)
		return err
	}
	u := &upload{done: make(chan struct{})}
	c.upload = u
	go func() {
		defer close(u.done)
		u.written, u.err = c.stream.Write(request)
		if u.err == nil && rest != nil {
			n, err := c.stream.Write(rest)
			u.written, u.err = u.written+n, err
		}
	}()
	return nil
}

// finishWriting reports whether the whole request was written. It waits only if the server accepted the request.
func (c *conn) finishWriting(status int) bool {
	u := c.upload
	if u == nil {
		return true
	}
	if status < http.StatusMultipleChoices {
		<-u.done
	}
	select {
	case <-u.done:
		return u.err == nil
	default:
		return false
	}
}
