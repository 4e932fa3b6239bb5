package store

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// ErrDenied is what every request fails with once the server has denied a subject.
var ErrDenied = errors.New("the NATS server denied a permission")

// deniedFor is how long a denial stands before the connection is made afresh.
const deniedFor = 2 * time.Second

// serverErrors holds what a server has objected to. NATS says so apart from any
// answer, so the request that caused it would only time out.
type serverErrors struct {
	mu sync.Mutex
	// denial ends when the server denies a subject, with the error as its cause.
	denial context.Context
	deny   context.CancelCauseFunc
	// refusal is why the server last ended or refused the connection, until there is one again.
	refusal error
}

func newServerErrors() *serverErrors {
	e := new(serverErrors)
	e.clearDenial()
	return e
}

func (e *serverErrors) clearDenial() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.denial, e.deny = context.WithCancelCause(context.Background())
}

// denied returns a context that ends at the next denial, or has ended if one stands.
func (e *serverErrors) denied() context.Context {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.denial
}

// hear takes in an error that belongs to no request.
func (e *serverErrors) hear(conn *nats.Conn, err error) {
	if isDenial(err) {
		e.hearDenial(conn, err)
	} else if err != nil && isRefusedConnection(err) {
		e.setRefusal(err)
	}
}

func (e *serverErrors) hearDenial(conn *nats.Conn, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.denial.Err() != nil {
		return
	}
	e.deny(explainDenial(err))
	// The server forgets a subscription that it denied, and the library sends it again only on a new connection.
	time.AfterFunc(deniedFor, func() {
		e.clearDenial()
		_ = conn.ForceReconnect() // it fails only for a connection that was closed
	})
}

func (e *serverErrors) setRefusal(err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.refusal = err
}

func (e *serverErrors) lastRefusal() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.refusal
}

func isDenial(err error) bool {
	return errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, nats.ErrMaxSubscriptionsExceeded)
}

var violation = regexp.MustCompile(`(?i)for (publish|subscription) to ("[^"]*")`)

func explainDenial(err error) error {
	const remedy = "allow it, or see \"Permissions\" in the manual for all that simload needs"
	parts := violation.FindStringSubmatch(err.Error())
	switch {
	case errors.Is(err, nats.ErrMaxSubscriptionsExceeded):
		return fmt.Errorf("%w: this user may have no more subscriptions; raise max_subscriptions (subs in a JWT) to 32 or more", ErrDenied)
	case parts == nil:
		return fmt.Errorf("%w (%w); %s", ErrDenied, err, remedy)
	case strings.EqualFold(parts[1], "publish"):
		return fmt.Errorf("%w: this user may not publish to %s; %s", ErrDenied, parts[2], remedy)
	}
	return fmt.Errorf("%w: this user may not subscribe to %s; %s", ErrDenied, parts[2], remedy)
}

// unlessDenied makes a request, and gives it up as soon as the server denies any subject.
func (s *Store) unlessDenied(ctx context.Context, request func(context.Context) error) error {
	denied := s.serverErrors.denied()
	if denied.Err() != nil {
		return context.Cause(denied)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(denied, cancel)
	defer stop()
	err := request(ctx)
	if err != nil && denied.Err() != nil {
		return context.Cause(denied)
	}
	return err
}

// ConnectionRejection says why the server has ended or refused the connection, as when credentials expire. It is nil if it has not.
func (s *Store) ConnectionRejection() error {
	if err := s.serverErrors.lastRefusal(); err != nil && s.Disconnected() {
		return explainDial(s.backend, err)
	}
	return nil
}
