// Package natsconn connects to NATS with a backend's credentials, and explains the errors of a connection.
package natsconn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/state"
)

const (
	// denialDuration is how long requests keep failing after a denial, before the connection is reopened.
	denialDuration = 2 * time.Second
	// probeTimeout limits the connection to each server in firstRejection.
	probeTimeout = time.Second
)

// ErrDenied is what every request fails with once the server has denied a subject.
var ErrDenied = errors.New("the NATS server denied a permission")

// Conn is a NATS connection that tracks the server's asynchronous errors. NATS reports a denied
// permission apart from any reply, so the request that caused it would otherwise just time out.
type Conn struct {
	*nats.Conn
	// backend is empty for the embedded store.
	backend state.Backend
	closed  chan struct{}

	mu sync.Mutex
	// denial is canceled when the server denies a subject, with the error as its cause.
	denial context.Context
	deny   context.CancelCauseFunc
	// rejection is why the server last ended or rejected the connection. Reconnecting clears it.
	rejection error
}

// DialShared connects to a backend's servers. The connection reconnects by itself until it is closed.
func DialShared(b state.Backend) (*Conn, error) {
	c, err := dial(b, strings.Join(b.URLs, ","), sharedOptions(b))
	if errors.Is(err, nats.ErrNoServers) && len(b.URLs) > 1 {
		err = cmp.Or(firstRejection(b), err)
	}
	if err != nil {
		return nil, fmt.Errorf("connecting to NATS at %s: %w", strings.Join(b.Addresses(), ","), explainDial(b, err))
	}
	return c, nil
}

// DialEmbedded connects to an embedded server through the transport that the options give. It never reconnects.
func DialEmbedded(options ...nats.Option) (*Conn, error) {
	return dial(state.Backend{}, nats.DefaultURL, append(options, nats.NoReconnect()))
}

func dial(b state.Backend, urls string, options []nats.Option) (_ *Conn, err error) {
	c := &Conn{backend: b, closed: make(chan struct{})}
	c.denial, c.deny = context.WithCancelCause(context.Background())
	c.Conn, err = nats.Connect(urls, append(options,
		nats.ClosedHandler(func(*nats.Conn) { close(c.closed) }),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) { c.handleError(conn, err) }),
		nats.ReconnectHandler(func(*nats.Conn) { c.setRejection(nil) }),
	)...)
	return c, err
}

// firstRejection tries each server separately. The library reports only the error of the
// last server that it tried, so one that is down can hide why the others rejected the client.
func firstRejection(b state.Backend) error {
	for _, url := range b.URLs {
		conn, err := nats.Connect(url, append(sharedOptions(b), nats.Timeout(probeTimeout))...)
		if err == nil {
			conn.Close()
		} else if isRejection(err) {
			return err
		}
	}
	return nil
}

func sharedOptions(b state.Backend) []nats.Option {
	options := []nats.Option{
		nats.Name("simload"), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(200 * time.Millisecond), nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		// The client must leave a frozen node well within the heartbeat timeout.
		nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3),
		// No buffering while disconnected: a write must not arrive long after its writer gave up.
		nats.ReconnectBufSize(-1),
	}
	return append(options, credentialOptions(b)...)
}

// Done returns a channel that is closed when the connection has ended for good.
func (c *Conn) Done() <-chan struct{} { return c.closed }

// Denial returns a context that is canceled by the next denial, or by the current one. Its cause wraps ErrDenied.
func (c *Conn) Denial() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.denial
}

// CheckDenied returns the current denial, even if the connection's error handler has not seen it yet.
func (c *Conn) CheckDenied() error {
	c.handleError(c.Conn, c.LastError())
	return context.Cause(c.Denial())
}

// UnlessDenied makes a request, and cancels it as soon as the server denies any subject.
func (c *Conn) UnlessDenied(ctx context.Context, request func(context.Context) error) error {
	denial := c.Denial()
	if denial.Err() != nil {
		return context.Cause(denial)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(denial, cancel)
	defer stop()
	err := request(ctx)
	if err != nil && denial.Err() != nil {
		return context.Cause(denial)
	}
	return err
}

// Rejection returns why the server has ended or rejected the connection, as when credentials expire, or nil.
func (c *Conn) Rejection() error {
	c.mu.Lock()
	err := c.rejection
	c.mu.Unlock()
	if err != nil && !c.IsConnected() {
		return explainDial(c.backend, err)
	}
	return nil
}

// handleError takes conn as an argument because it can run before dial has set c.Conn.
func (c *Conn) handleError(conn *nats.Conn, err error) {
	if errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
		c.setDenial(conn, err)
	} else if err != nil && isRejection(err) {
		c.setRejection(err)
	}
}

func (c *Conn) setDenial(conn *nats.Conn, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.denial.Err() != nil {
		return
	}
	c.deny(explainDenial(err))
	// The server drops a subscription that it denied, and the library resends it only on a new connection.
	time.AfterFunc(denialDuration, func() {
		c.mu.Lock()
		c.denial, c.deny = context.WithCancelCause(context.Background())
		c.mu.Unlock()
		_ = conn.ForceReconnect() // it fails only for a connection that was closed
	})
}

func (c *Conn) setRejection(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rejection = err
}
