package socket

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/simload/simload/plugins/sdk"
	"github.com/simload/simload/providers/internal/exchange"
	"github.com/simload/simload/providers/internal/traffic"
)

// The methods that a sample shows for the actions on an open connection.
const (
	methodSend  = "SEND"
	methodClose = "CLOSE"
)

func (d *Dialer) connect(ctx context.Context, a connectArguments,
	emit func(message) error) (r connectResult, err error) {
	c, err := clientOf(ctx)
	if err != nil {
		return r, err
	}
	if old := c.take(a.Name); old != nil {
		go old.shutdown(websocket.StatusGoingAway)
	}
	h := d.newHandshake(ctx, &a)
	conn, err := d.open(ctx, h, &a, &r)
	bytes := h.meter.Take()
	if err == nil {
		bytes.Add(d.leftover.Take())
	}
	switch {
	case err != nil:
	case sdk.Streaming(ctx):
		l := conn.subscribe()
		c.add(a.Name, conn)
		var heard listening
		heard, err = conn.listen(ctx, l, nil, emit)
		r.FirstMessage, r.CloseCode, h.attempt.Reply = heard.firstMessage, heard.closeCode, heard.reply()
		bytes.Add(heard.bytes)
	default:
		c.add(a.Name, conn)
	}
	sdk.Describe(ctx, h.attempt)
	r.BytesSent, r.BytesReceived = bytes.Sent, bytes.Received
	return r, err
}

func (d *Dialer) send(ctx context.Context, a sendArguments, emit func(message) error) (r sendResult, err error) {
	sdk.Describe(ctx, sdk.Attempt{Method: methodSend, URL: d.baseURL})
	conn, err := d.acquire(ctx, a.Name)
	if err != nil {
		return r, err
	}
	f := a.frame()
	if sdk.Tracing(ctx) {
		sdk.Trace(ctx, exchange.FormatMessage("> ", f.label(), string(f.bytes)))
	}
	var heard listening
	if sdk.Streaming(ctx) {
		// Subscribe before the write, so that even an immediate reply is received.
		l := conn.subscribe()
		heard, err = conn.listen(ctx, l, conn.write(f), emit)
	} else {
		select {
		case err = <-conn.write(f):
		case <-ctx.Done():
			err = ctx.Err()
		}
		heard.bytes = conn.takeSent()
	}
	conn.describe(ctx, methodSend, heard.reply())
	return sendResult{heard.closeCode, heard.firstMessage, heard.bytes.Sent, heard.bytes.Received}, err
}

// acquire returns the client's connection with its write lock held, if the call may still be sent.
func (d *Dialer) acquire(ctx context.Context, name string) (*connection, error) {
	c, err := clientOf(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := c.await(ctx, name, d.endpoint)
	if err != nil {
		return nil, err
	}
	if err := conn.lockWrites(ctx); err != nil {
		return nil, errors.Join(sdk.Ready(ctx), err)
	}
	if err := sdk.Ready(ctx); err != nil {
		<-conn.writeLock
		return nil, err
	}
	return conn, nil
}

func (d *Dialer) close(ctx context.Context, a closeArguments) (r closeResult, err error) {
	sdk.Describe(ctx, sdk.Attempt{Method: methodClose, URL: d.baseURL})
	c, err := clientOf(ctx)
	if err != nil {
		return r, err
	}
	conn := c.take(a.Name)
	if conn == nil {
		return r, exchange.Reject("not_connected",
			"the client has no open connection of this name to close; expect = true accepts that")
	}
	defer conn.socket.Close()
	conn.describe(ctx, methodClose, "")
	if err := sdk.CloseOnCancel(ctx, conn.socket); err != nil {
		return r, err
	}
	sdk.Trace(ctx, fmt.Sprintf("> close %d %s", a.Code, a.Reason))
	err = conn.close(websocket.StatusCode(a.Code), string(a.Reason))
	bytes := conn.takeBytes()
	return closeResult{bytes.Sent, bytes.Received}, errors.Join(err, ctx.Err())
}

// listening is what a call has seen of a connection.
type listening struct {
	firstMessage time.Duration // from the call's start
	lastMessage  []byte        // only its start
	closeCode    *int
	bytes        traffic.Bytes
}

// reply returns the start of the last message, for a sample.
func (l *listening) reply() string {
	return exchange.ReplyText(string(l.lastMessage))
}

// listen emits l's messages until the call or the connection ends, or the pending write fails. It then unsubscribes l.
func (c *connection) listen(ctx context.Context, l *listener, writeResult <-chan error,
	emit func(message) error) (heard listening, err error) {
	defer func() {
		if writeResult != nil {
			heard.bytes.Add(c.takeSent())
		}
		heard.bytes.Add(c.unsubscribe(l))
	}()
	traced, done := sdk.Tracing(ctx), ctx.Done()
	for received := 0; err == nil; {
		ended := c.ended
		if writeResult != nil {
			ended = nil // wait for the write, so that a clean close cannot hide its failure
		}
		select {
		case f := <-l.inbox:
			if received == 0 {
				heard.firstMessage = sdk.Elapsed(ctx)
			}
			heard.lastMessage = f.bytes[:min(len(f.bytes), sdk.MaxReplyBytes)]
			if traced {
				exchange.TraceMessage(ctx, received, f.label(), string(f.bytes))
			}
			received++
			heard.bytes.Add(c.takeHeard())
			m := f.message(ctx)
			m.BytesSent, m.BytesReceived = heard.bytes.Sent, heard.bytes.Received
			err = emit(m)
		case err = <-writeResult:
			writeResult = nil
			heard.bytes.Add(c.takeSent())
		case <-ended:
			if traced && c.closeCode != nil {
				sdk.Trace(ctx, fmt.Sprint("< close ", *c.closeCode))
			}
			heard.closeCode = c.closeCode
			return heard, c.err
		case <-done:
			err = ctx.Err()
		}
	}
	return heard, err
}

func (f frame) label() string {
	if f.kind == websocket.MessageBinary {
		return "binary"
	}
	return "text"
}

func (f frame) message(ctx context.Context) (m message) {
	if sdk.WantsInMessage(ctx, "json") {
		m.JSON = sdk.JSON(f.bytes)
	}
	if f.kind == websocket.MessageBinary {
		m.Binary = new(f.bytes)
	} else if sdk.WantsInMessage(ctx, "text") {
		m.Text = new(string(f.bytes))
	}
	return m
}

var errNotConnected = errors.New(
	"the client has no open connection of this name; run websocket_connect first, or in a background block")

// client holds one simulated client's connections, by name.
type client struct {
	mu      sync.Mutex
	open    map[string]*connection // nil once the client has ended
	changed chan struct{}          // closed when a connection is added, if anything waits
}

func clientOf(ctx context.Context) (*client, error) {
	c, err := sdk.PerClient(ctx, func(context.Context) (*client, error) {
		return &client{open: map[string]*connection{}}, nil
	})
	if err != nil {
		return nil, sdk.ErrNotSent
	}
	return c, nil
}

// add stores conn under name until it closes, and starts reading it. It closes any connection that conn replaces.
func (c *client) add(name string, conn *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	go func() {
		conn.read()
		c.remove(name, conn)
	}()
	replaced := conn
	if c.open != nil {
		replaced, c.open[name] = c.open[name], conn
	}
	if replaced != nil {
		go replaced.shutdown(websocket.StatusGoingAway)
	}
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}

func (c *client) remove(name string, conn *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.open[name] == conn {
		delete(c.open, name)
	}
}

// take removes and returns a connection, for the caller to close. It returns nil if none is open.
func (c *client) take(name string) *connection {
	c.mu.Lock()
	defer c.mu.Unlock()
	conn := c.open[name]
	delete(c.open, name)
	if conn == nil || conn.hasEnded() {
		return nil
	}
	return conn
}

// find returns an open connection, or else a channel that is closed when a connection is added.
func (c *client) find(name string, to endpoint) (*connection, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if conn := c.open[name]; conn != nil && conn.endpoint != to {
		// base_url has changed, and nothing more may be sent to the old address.
		delete(c.open, name)
		go conn.shutdown(websocket.StatusGoingAway)
	} else if conn != nil && !conn.hasEnded() {
		return conn, nil
	}
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return nil, c.changed
}

// await waits for a connection to open. It gives up at 90% of the time left, since a timeout would blame the target.
func (c *client) await(ctx context.Context, name string, to endpoint) (*connection, error) {
	conn, changed := c.find(name, to)
	if conn != nil {
		return conn, nil
	}
	began := time.Now()
	defer func() { sdk.Queued(ctx, time.Since(began)) }()
	var giveUp <-chan time.Time
	if deadline, hasDeadline := ctx.Deadline(); hasDeadline {
		giveUp = time.After(time.Until(deadline) / 10 * 9)
	}
	for conn == nil {
		select {
		case <-changed:
			conn, changed = c.find(name, to)
		case <-giveUp:
			return nil, sdk.Kind(errNotConnected, "not_connected")
		case <-ctx.Done():
			return nil, errors.Join(sdk.Ready(ctx), ctx.Err())
		}
	}
	return conn, nil
}

// Close closes the connections of a client that has ended.
func (c *client) Close() error {
	c.mu.Lock()
	open := c.open
	c.open = nil
	c.mu.Unlock()
	var closing sync.WaitGroup
	for _, conn := range open {
		closing.Go(func() { conn.shutdown(websocket.StatusGoingAway) })
	}
	closing.Wait()
	return nil
}
