package transport

import (
	"bufio"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
)

const (
	readBufferBytes = 4 << 10
	// largeRequestBytes is the size past which a write may have to wait for the server to read.
	largeRequestBytes = 64 << 10
)

// conn is an HTTP/1.1 connection, which carries one exchange at a time.
type conn struct {
	dialedConn
	in   *responseReader
	used bool
	// gotResponse says that a byte has arrived since the last request was sent.
	gotResponse bool
	// written receives the outcome of writing a large request. It is nil for a small one.
	written chan error

	// idleSince is the value of clock() when the last exchange ended.
	idleSince time.Duration
	// idleFor is how long the connection had been idle when the current exchange began.
	idleFor time.Duration
	// maxIdle is derived from the timeout in the server's Keep-Alive header.
	maxIdle time.Duration
	prober
}

func newConn(dialed dialedConn) *conn {
	c := &conn{dialedConn: dialed, maxIdle: forever}
	c.acquireReader()
	return c
}

// readerPool holds the read buffers. A connection has one only while in use, so that idle connections are small.
var readerPool = sync.Pool{
	New: func() any { return &responseReader{Reader: bufio.NewReaderSize(nil, readBufferBytes)} },
}

func (c *conn) acquireReader() {
	c.in, _ = readerPool.Get().(*responseReader)
	c.in.Reset(c.stream)
}

// releaseReader returns the read buffer to the pool. The buffer must hold no unread data.
func (c *conn) releaseReader() {
	c.in.Reset(nil)
	readerPool.Put(c.in)
	c.in = nil
}

// exchange sends a request and reads its response, and reports whether the connection can carry another.
func (c *conn) exchange(ctx context.Context, req *Request, opts ReadOptions, t *Timings) (Response, bool, error) {
	sendErr := c.send(req.Text)
	if errors.Is(sendErr, errStale) {
		return Response{}, false, sendErr
	}
	// Even if the write failed, the server may have answered, say with 413, before it closed the connection.
	resp, reusable, err := c.receive(ctx, req.Method, opts, t)
	if err != nil || resp.Status == http.StatusRequestTimeout && !reusable {
		if err := c.exchangeError(sendErr, err); err != nil {
			return Response{}, false, err
		}
	}
	written := c.finishWriting(resp.Status)
	if !written && !resp.Streamed && resp.Status < http.StatusMultipleChoices && ctx.Err() != nil {
		// The server accepted the request, and then stopped reading it.
		return Response{}, false, ctx.Err()
	}
	if resp.Location == "" {
		sdk.StopClock(ctx)
	}
	if opts.Headers {
		resp.Headers = c.in.headers()
	}
	return resp, reusable && written && sendErr == nil, nil
}

// exchangeError explains an exchange that got no response, or a 408 and a close (then receiveErr is nil), which is how
// some servers end an idle connection. It returns nil if the 408 is a real response.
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

// send writes a request, or returns errStale if the server has closed or sent anything since the last response.
func (c *conn) send(request []byte) error {
	c.gotResponse, c.written = false, nil
	if c.used {
		return c.sendIfQuiet(request)
	}
	c.used = true
	return c.write(request)
}

// write writes a large request on another goroutine, since a server may answer before it has read all of it.
func (c *conn) write(request []byte) error {
	if len(request) <= largeRequestBytes {
		_, err := c.stream.Write(request)
		return err
	}
	written := make(chan error, 1)
	c.written = written
	go func() {
		_, err := c.stream.Write(request)
		written <- err
	}()
	return nil
}

// finishWriting reports whether the whole request was written. It waits only if the server accepted the request.
func (c *conn) finishWriting(status int) bool {
	if c.written == nil {
		return true
	}
	if status < http.StatusMultipleChoices {
		return <-c.written == nil
	}
	select {
	case err := <-c.written:
		return err == nil
	default:
		return false
	}
}
