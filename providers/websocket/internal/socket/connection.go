package socket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/plugins/sdk/network"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/traffic"
)

// closeGrace is how long the peer gets to answer a close frame, when no action is waiting for that answer.
const closeGrace = 250 * time.Millisecond

var errTooLarge = errors.New("a message is over the limit")

// frame is one whole message. Listeners share its bytes, and only read them.
type frame struct {
	kind  websocket.MessageType
	bytes []byte
}

// listener receives messages for one call. It has no buffer, so a slow call slows the peer and nothing piles up.
type listener struct {
	inbox chan frame
	done  chan struct{}
}

// deliver waits until the listener has taken f, or has left.
func (l *listener) deliver(f frame) {
	select {
	case l.inbox <- f:
		return
	default: // as in lockWrites
	}
	select {
	case l.inbox <- f:
	case <-l.done:
	}
}

// connection is an open WebSocket. It never gets a call's context, as the library would close it when that ends.
type connection struct {
	conn            *websocket.Conn
	socket          net.Conn
	endpoint        endpoint
	url             string         // what was connected to
	requestID       string         // that of the handshake
	meter, leftover *traffic.Meter // the connection's own, and the Dialer's
	maxMessageBytes int
	writeLock       chan struct{} // held while a message is written

	// ended is closed after the last message is delivered. closeCode and err may be read after that.
	ended     chan struct{}
	closeCode *int
	err       error

	mu            sync.Mutex
	listeners     []*listener // replaced, never changed in place
	senders       int         // the calls that have begun a write, and not yet called takeSent
	sentCloseCode *int        // set if this side began to close
}

func newConnection(conn *websocket.Conn, h *handshake, d *Dialer) *connection {
	conn.SetReadLimit(-1)
	return &connection{
		conn: conn, socket: h.socket, endpoint: d.endpoint, maxMessageBytes: d.maxMessageBytes,
		url: h.attempt.URL, requestID: h.attempt.RequestID, meter: h.meter, leftover: &d.leftover,
		writeLock: make(chan struct{}, 1), ended: make(chan struct{}),
	}
}

func (c *connection) subscribe() *listener {
	l := &listener{make(chan frame), make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(slices.Clip(c.listeners), l)
	return l
}

// unsubscribe removes a listener, and returns the bytes to charge to its call.
func (c *connection) unsubscribe(l *listener) traffic.Bytes {
	close(l.done)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = slices.DeleteFunc(slices.Clone(c.listeners), func(other *listener) bool { return other == l })
	bytes := c.meter.TakeReceived()
	bytes.Add(c.freeBytes())
	return bytes
}

// describe describes a call on the connection by its handshake, which is what the target logs.
func (c *connection) describe(ctx context.Context, method, reply string) {
	sdk.Describe(ctx, sdk.Attempt{Method: method, URL: c.url, RequestID: c.requestID, Reply: reply})
}

// read runs for as long as the connection is open. The library answers pings only during a read.
func (c *connection) read() {
	var err error
	for err == nil {
		err = c.dispatch()
	}
	c.mu.Lock()
	c.closeCode = c.sentCloseCode
	c.mu.Unlock()
	if c.closeCode == nil {
		c.closeCode, c.err = c.classifyClose(err)
		c.leaveBytes()
	}
	close(c.ended)
	if errors.Is(err, errTooLarge) {
		c.shutdown(websocket.StatusMessageTooBig)
	}
	_ = c.conn.CloseNow()
}

// dispatch reads the next message and delivers it to the listeners that are subscribed when it begins. If there are
// none, it discards the message without buffering it.
func (c *connection) dispatch() error {
	kind, body, err := c.conn.Reader(context.Background())
	if err != nil {
		return err
	}
	c.mu.Lock()
	listeners := c.listeners
	c.mu.Unlock()
	if len(listeners) == 0 {
		_, err = io.Copy(io.Discard, body)
		return err
	}
	content, err := readMessage(body, c.maxMessageBytes)
	if err != nil {
		return err
	}
	for _, l := range listeners {
		l.deliver(frame{kind, content})
	}
	return nil
}

// maxPooledBytes is the size of the largest buffer that is kept for another message.
const maxPooledBytes = 64 << 10

var readBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// readMessage reads through a pooled buffer, since io.ReadAll allocates 512 bytes for the shortest message.
func readMessage(body io.Reader, maxBytes int) ([]byte, error) {
	buffer := readBuffers.Get().(*bytes.Buffer)
	buffer.Reset()
	if _, err := buffer.ReadFrom(io.LimitReader(body, int64(maxBytes)+1)); err != nil {
		return nil, err
	}
	switch {
	case buffer.Len() > maxBytes:
		return nil, errTooLarge
	case buffer.Cap() > maxPooledBytes:
		return buffer.Bytes(), nil
	}
	defer readBuffers.Put(buffer)
	return bytes.Clone(buffer.Bytes()), nil
}

// classifyClose returns the close code and the error for a close that this side did not start.
func (c *connection) classifyClose(err error) (code *int, _ error) {
	switch status := websocket.CloseStatus(err); status {
	case -1: // there was no close frame
		return nil, c.classify(err)
	case websocket.StatusNormalClosure, websocket.StatusGoingAway, websocket.StatusNoStatusRcvd:
		return new(int(status)), nil
	default:
		message := fmt.Sprintf("the target closed the connection with the code %d", status)
		return new(int(status)), exchange.Reject(fmt.Sprintf("close_%d", status), message)
	}
}

func (c *connection) classify(err error) error {
	_, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, errTooLarge):
		return exchange.Errorf("reply_too_large", "%w of %d bytes; raise max_message_bytes", err, c.maxMessageBytes)
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed):
		return exchange.Errorf("connection_closed", "the connection to %s ended with no closing handshake",
			c.endpoint.address)
	case isNetwork:
		return network.Classify(err, c.endpoint.address)
	}
	return exchange.Errorf("bad_response", "%s broke the WebSocket protocol: %w", c.endpoint.address, err)
}

func (c *connection) hasEnded() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// lockWrites takes writeLock, unless ctx ends first.
func (c *connection) lockWrites(ctx context.Context) error {
	select {
	case c.writeLock <- struct{}{}:
		return nil
	default: // a select with one case is far cheaper than one with two
	}
	select {
	case c.writeLock <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// write sends a message in the background. The caller must hold writeLock, which write releases. The write continues if
// its call ends, since half a message would break the connection for the client's other actions.
//
// The caller must call takeSent once, when the write or the call has ended.
func (c *connection) write(f frame) <-chan error {
	c.mu.Lock()
	c.senders++
	c.mu.Unlock()
	written := make(chan error, 1)
	go func() {
		defer func() { <-c.writeLock }()
		if err := c.conn.Write(context.Background(), f.kind, f.bytes); err != nil {
			written <- c.classify(err)
		}
		close(written)
	}()
	return written
}

// close performs the closing handshake. Closing the socket interrupts it.
func (c *connection) close(code websocket.StatusCode, reason string) error {
	c.mu.Lock()
	c.sentCloseCode = new(int(code))
	c.mu.Unlock()
	err := c.conn.Close(code, reason)
	if err == nil || websocket.CloseStatus(err) != -1 { // the peer may answer with another code
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return exchange.Errorf("timeout", "%s did not answer the close within 5s", c.endpoint.address)
	}
	return c.classify(err)
}

// shutdown closes the connection within closeGrace, whatever the peer does.
func (c *connection) shutdown(code websocket.StatusCode) {
	defer time.AfterFunc(closeGrace, func() { c.socket.Close() }).Stop()
	_ = c.close(code, "")
	c.socket.Close()
	c.leaveBytes()
}
