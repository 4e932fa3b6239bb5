package transport

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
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
	gotResponse bool       // a byte has arrived since the last request was sent
	writeResult chan error // receives the outcome of writing a large request; nil for a small request

	idleSince time.Duration // the value of clock() when the last exchange ended
	idleFor   time.Duration // how long the connection had been idle when the current exchange began
	maxIdle   time.Duration // the longest idle time that the server's Keep-Alive header allows
}

func newConn(dialed dialedConn) *conn {
	c := &conn{dialedConn: dialed, maxIdle: forever}
	c.acquireBuffers()
	return c
}

// buffers are what a connection needs during an exchange. It has them only then, so that idle connections are small.
type buffers struct {
	in  responseReader
	out []byte // for socket.HoldWrites
}

var bufferPool = sync.Pool{
	New: func() any { return &buffers{in: responseReader{Reader: bufio.NewReaderSize(nil, readBufferBytes)}} },
}

func (c *conn) acquireBuffers() {
	c.buffers = bufferPool.Get().(*buffers)
	c.in.Reset(c.stream)
}

// releaseBuffers returns the buffers to the pool. They must hold no unread data.
func (c *conn) releaseBuffers() {
	c.in.Reset(nil)
	bufferPool.Put(c.buffers)
	c.buffers = nil
}

// exchange sends a request and reads its response into resp, and reports whether the connection can carry another. It
// returns errStale, having sent nothing, if the server has closed the connection or sent on it since the last response.
func (c *conn) exchange(ctx context.Context, req *Request, opts *ReadOptions, t *Timings,
	resp *Response) (reusable bool, err error) {
	sendErr := c.send(req.Serialised)
	if errors.Is(sendErr, errStale) {
		return false, errStale
	}
	// Even if the write failed, the server may have answered, say with 413, before it closed the connection.
	_, err = c.in.Peek(1)
	sendErr = cmp.Or(c.socket.EndHold(), sendErr)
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

// send writes a request, or leaves it with the socket for the next read to write. It may return errStale.
func (c *conn) send(request []byte) error {
	reused := c.used
	c.used, c.gotResponse, c.writeResult = true, false, nil
	if reused && len(request) <= maxHeldBytes && c.socket.HoldWrites(&c.out) {
		if _, err := c.stream.Write(request); err != nil {
			return errStale
		}
		return nil
	}
	if reused && !c.isQuiet() {
		return errStale
	}
	return c.write(request)
}

// isQuiet reports whether the connection is open, and has nothing to read.
func (c *conn) isQuiet() bool {
	// TLS may have buffered a record. A read whose deadline has passed finds that, and does not touch the socket.
	_ = c.socket.SetReadDeadline(processStart)
	_, err := c.in.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded) && c.socket.SetReadDeadline(time.Time{}) == nil && c.socket.IsQuiet()
}

// write writes a large request on another goroutine, since a server may answer before it has read all of it.
func (c *conn) write(request []byte) error {
	if len(request) <= largeRequestBytes {
		_, err := c.stream.Write(request)
		return err
	}
	written := make(chan error, 1)
	c.writeResult = written
	go func() {
		_, err := c.stream.Write(request)
		written <- err
	}()
	return nil
}

// finishWriting reports whether the whole request was written. It waits only if the server accepted the request.
func (c *conn) finishWriting(status int) bool {
	if c.writeResult == nil {
		return true
	}
	if status < http.StatusMultipleChoices {
		return <-c.writeResult == nil
	}
	select {
	case err := <-c.writeResult:
		return err == nil
	default:
		return false
	}
}
