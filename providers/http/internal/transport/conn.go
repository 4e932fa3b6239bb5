package transport

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/network"
)

const (
	readBufferBytes = 4 << 10
	// largeRequest is the size past which a write may have to wait for the server to read.
	largeRequest = 64 << 10
)

// conn is an HTTP/1.1 connection, which carries one exchange at a time.
type conn struct {
	link
	in   *input
	used bool
	// answering says that a byte has come since the last request was sent.
	answering bool
	// written receives the outcome of writing a large request. It is nil for a small one.
	written chan error

	// idleSince is the value of clock() when the last exchange ended. idled is the time from then to the start of the current one.
	idleSince, idled time.Duration
	// maxIdle follows from the timeout that the server has announced.
	maxIdle time.Duration
	prober
}

func newConn(l link) *conn {
	c := &conn{link: l, maxIdle: forever}
	c.borrowInput()
	return c
}

// inputs are lent to connections while they are in use, so that an idle one is small.
var inputs = sync.Pool{New: func() any { return &input{Reader: bufio.NewReaderSize(nil, readBufferBytes)} }}

func (c *conn) borrowInput() {
	c.in, _ = inputs.Get().(*input)
	c.in.Reset(c.stream)
}

// returnInput follows an exchange that left nothing to read.
func (c *conn) returnInput() {
	c.in.Reset(nil)
	inputs.Put(c.in)
	c.in = nil
}

// exchange sends a request and reads its response, and reports whether the connection can carry another.
func (c *conn) exchange(ctx context.Context, req *Request, keep Keep, t *Timings) (resp Response, reusable bool, err error) {
	unsent := c.send(req.Text)
	if errors.Is(unsent, errStale) {
		return Response{}, false, unsent
	}
	// Even if the write failed, the server may have answered, say with 413, before it hung up.
	resp, reusable, err = c.receive(ctx, req.Method, keep, t)
	if err != nil && unsent != nil && !network.IsAlert(err) {
		err = unsent
	}
	// Some servers write a 408 as they close an idle connection.
	closed := !c.answering && network.IsClosed(err) || resp.Status == http.StatusRequestTimeout && !reusable
	if closed {
		waited := clock() - c.idleSince - c.idled
		if closedForIdling(c.idled, waited) {
			return Response{}, false, idleClose(waited)
		}
	}
	if err != nil {
		return Response{}, false, err
	}
	written := c.finishWriting(resp.Status)
	if !written && !resp.Heard && resp.Status < http.StatusMultipleChoices && ctx.Err() != nil {
		// The server accepted the request, and then stopped reading it.
		return Response{}, false, ctx.Err()
	}
	if resp.Location == "" {
		sdk.StopClock(ctx)
	}
	if keep.Headers {
		resp.Headers = c.in.headers()
	}
	return resp, reusable && written && unsent == nil, nil
}

// send writes a request. It returns errStale, having written nothing, if the
// server has closed the connection or spoken on it since the last response.
func (c *conn) send(request []byte) error {
	c.answering, c.written = false, nil
	if c.used {
		return c.sendIfQuiet(request)
	}
	c.used = true
	return c.write(request)
}

// write leaves a large request to another goroutine, since a server may answer before it has read all of it.
func (c *conn) write(request []byte) error {
	if len(request) <= largeRequest {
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

// finishWriting reports whether the request is all written. It waits for that only if the server has accepted the request.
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
