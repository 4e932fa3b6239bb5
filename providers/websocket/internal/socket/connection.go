package socket

import (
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
	"github.com/simload/simload/providers/internal/network"
)

// farewell is how long a peer gets to answer a close that no action waits for.
const farewell = 250 * time.Millisecond

var errTooLarge = errors.New("a message is over the limit")

// frame is one whole message. Listeners share its bytes, and only read them.
type frame struct {
	kind  websocket.MessageType
	bytes []byte
}

// listener takes messages one at a time, so a slow one holds the peer back and nothing piles up.
type listener struct {
	inbox chan frame
	gone  chan struct{}
}

// connection is an open WebSocket. The library closes a connection when the
// context of a read or a write ends, so it is never given that of a call.
type connection struct {
	conn   *websocket.Conn
	socket net.Conn
	to     endpoint
	limit  int
	turn   chan struct{} // held while a message is written

	// ended is closed after the last message was handed over. Then code and err are set.
	ended chan struct{}
	code  *int
	err   error

	mu        sync.Mutex
	listeners []*listener // replaced, never changed in place
	ownCode   *int        // set if this side began to close
}

func newConnection(conn *websocket.Conn, socket net.Conn, t *Target) *connection {
	conn.SetReadLimit(-1)
	return &connection{
		conn: conn, socket: socket, to: t.endpoint, limit: t.maxMessageBytes,
		turn: make(chan struct{}, 1), ended: make(chan struct{}),
	}
}

func (c *connection) join() *listener {
	l := &listener{make(chan frame), make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = append(slices.Clip(c.listeners), l)
	return l
}

func (c *connection) leave(l *listener) {
	close(l.gone)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.listeners = slices.DeleteFunc(slices.Clone(c.listeners), func(other *listener) bool { return other == l })
}

// read runs for the connection's life, which also has pings answered.
func (c *connection) read() {
	var err error
	for err == nil {
		err = c.pass()
	}
	c.mu.Lock()
	c.code = c.ownCode
	c.mu.Unlock()
	if c.code == nil {
		c.code, c.err = c.explain(err)
	}
	close(c.ended)
	if errors.Is(err, errTooLarge) {
		c.dismiss(websocket.StatusMessageTooBig)
	}
	_ = c.conn.CloseNow()
}

// pass hands the next message to those who listen as it begins, or drops it unkept.
func (c *connection) pass() error {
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
	bytes, err := io.ReadAll(io.LimitReader(body, int64(c.limit)+1))
	if err != nil {
		return err
	}
	if len(bytes) > c.limit {
		return errTooLarge
	}
	for _, l := range listeners {
		select {
		case l.inbox <- frame{kind, bytes}:
		case <-l.gone:
		}
	}
	return nil
}

// explain judges an end that this side did not ask for.
func (c *connection) explain(err error) (code *int, _ error) {
	switch status := websocket.CloseStatus(err); status {
	case -1:
		return nil, c.failure(err)
	case websocket.StatusNormalClosure, websocket.StatusGoingAway, websocket.StatusNoStatusRcvd:
		return new(int(status)), nil
	default:
		return new(int(status)), network.Refusal(fmt.Sprintf("close_%d", status), fmt.Sprintf("the target closed the connection with the code %d", status))
	}
}

func (c *connection) failure(err error) error {
	_, broken := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, errTooLarge):
		return sdk.Kind(fmt.Errorf("%w of %d bytes; raise max_message_bytes", err, c.limit), "reply_too_large")
	case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, net.ErrClosed):
		return sdk.Kind(fmt.Errorf("the connection to %s ended with no closing handshake", c.to.address), "connection_closed")
	case broken:
		return network.Failure(err, c.to.address)
	}
	return sdk.Kind(fmt.Errorf("%s broke the WebSocket protocol: %w", c.to.address, err), "bad_response")
}

func (c *connection) isOver() bool {
	select {
	case <-c.ended:
		return true
	default:
		return false
	}
}

// write needs the turn, and gives it up. It goes on if its call ends, since
// half a message would spoil the connection for the client's other actions.
func (c *connection) write(f frame) <-chan error {
	written := make(chan error, 1)
	go func() {
		defer func() { <-c.turn }()
		if err := c.conn.Write(context.Background(), f.kind, f.bytes); err != nil {
			written <- c.failure(err)
		}
		close(written)
	}()
	return written
}

// close makes the closing handshake. Closing the socket cuts it short.
func (c *connection) close(code websocket.StatusCode, reason string) error {
	c.mu.Lock()
	c.ownCode = new(int(code))
	c.mu.Unlock()
	err := c.conn.Close(code, reason)
	if err == nil || websocket.CloseStatus(err) != -1 { // the peer may answer with another code
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return sdk.Kind(fmt.Errorf("%s did not answer the close within 5s", c.to.address), "timeout")
	}
	return c.failure(err)
}

// dismiss closes the connection within farewell, whatever the peer does.
func (c *connection) dismiss(code websocket.StatusCode) {
	defer time.AfterFunc(farewell, func() { c.socket.Close() }).Stop()
	_ = c.close(code, "")
	c.socket.Close()
}
