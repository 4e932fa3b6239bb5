// Package natsconn connects to NATS with a backend's credentials, and explains the errors of a connection.
package natsconn

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/simload/simload/internal/state"
)

const (
	// denialDuration is how long requests keep failing after a denied permission, before the connection is reopened.
	denialDuration = 2 * time.Second
	// singleDialTimeout limits the connection to each server in firstRejection.
	singleDialTimeout = time.Second
)

// ErrDenied is what every request fails with once the server has denied a subject.
var ErrDenied = errors.New("the NATS server denied a permission")

// Conn is a NATS connection that tracks the server's asynchronous errors. NATS reports a denied
// permission apart from any reply, so the request that caused it would otherwise just time out.
type Conn struct {
	*nats.Conn
	backend state.Backend // empty for the embedded store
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
	c.Conn, err = nats.Connect(urls, append(options,
		nats.ClosedHandler(func(*nats.Conn) { close(c.closed) }),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) { c.handleError(conn, err) }),
		nats.ReconnectHandler(func(*nats.Conn) { c.setRejection(nil) }),
	)...)
	return c, err
}

// firstRejection tries each server separately. The NATS client reports only the error of the last server that it tried,
// so a server that is down can hide why the others rejected the credentials.
func firstRejection(b state.Backend) error {
	for _, url := range b.URLs {
		conn, err := nats.Connect(url, append(sharedOptions(b), nats.Timeout(singleDialTimeout))...)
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

// Denial returns a context that is canceled by the current or next denial of a permission. Its cause wraps ErrDenied.
func (c *Conn) Denial() context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.denialLocked()
}

func (c *Conn) denialLocked() context.Context {
	if c.denial == nil {
		c.denial, c.deny = context.WithCancelCause(context.Background())
	}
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
	if denial := c.denialLocked(); denial.Err() != nil {
		return
	}
	c.deny(explainDenial(err))
	// The server drops a subscription that it denied, and the library resends it only on a new connection.
	time.AfterFunc(denialDuration, func() {
		c.mu.Lock()
		c.denial = nil
		c.mu.Unlock()
		_ = conn.ForceReconnect() // it fails only for a connection that was closed
	})
}

func (c *Conn) setRejection(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rejection = err
}

func containsAny(err error, fragments ...string) bool {
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc(fragments, func(fragment string) bool { return strings.Contains(text, fragment) })
}

func isAuthError(err error) bool { return containsAny(err, "authoriz", "authentic") }

// isRejection reports whether a connection failed because of its credentials, and not because of an outage.
func isRejection(err error) bool {
	return errors.Is(err, errBadFile) || isAuthError(err) || containsAny(err, "certificate")
}

// explainDial adds the remedy to a failure to connect.
func explainDial(b state.Backend, err error) error {
	_, badURL := errors.AsType[*url.Error](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case badURL: // the error's text would quote the password
		return errors.New("the address is not a URL such as nats://127.0.0.1:4222; a password in it must be percent-encoded")
	case errors.Is(err, errBadFile):
		return err
	case untrusted:
		return fmt.Errorf("the server's TLS certificate is not trusted (%w): check ca_file and server_name", err)
	case errors.Is(err, nats.ErrSecureConnWanted):
		return fmt.Errorf("TLS failed (%w): check that the server uses it", err)
	case containsAny(err, "tls", "certificate"):
		return fmt.Errorf("TLS failed (%w): %s", err, certificateAdvice(b))
	case isAuthError(err):
		return fmt.Errorf("the server refused the credentials (%w): %s", err, credentialsAdvice(b))
	case containsAny(err, "maximum") && containsAny(err, "connections"):
		return fmt.Errorf("the server takes no more connections (%w): "+
			"raise max_connections of the server or the account", err)
	}
	return fmt.Errorf("no NATS server answers there (%w): check the address, and that the server is running", err)
}

// certificateAdvice inspects the client's certificate, since a server does not say what is wrong with it.
func certificateAdvice(b state.Backend) string {
	if b.CertFile == "" {
		return "if the server requires a client certificate, give cert_file and key_file"
	}
	pair, err := loadCertificate(b.CertFile, b.KeyFile)
	if err != nil {
		return err.Error()
	}
	if problem := validityProblem(pair.Leaf.NotBefore, pair.Leaf.NotAfter); problem != "" {
		return fmt.Sprintf("the certificate in cert_file %s %s", b.CertFile, problem)
	}
	return fmt.Sprintf("check that the server trusts %q, which issued cert_file %s, "+
		"and that the certificate is one for clients", pair.Leaf.Issuer, b.CertFile)
}

// credentialsAdvice inspects the user's credentials. Validity dates are checked only after the server has rejected
// them, so that a wrong local clock cannot block a halt.
func credentialsAdvice(b state.Backend) string {
	const checkURL = "check the user and password in the URL, or give credentials_file"
	if b.CredentialsFile == "" && b.CertFile != "" {
		return "with verify_and_map, cert_file " + b.CertFile + " must name one of the server's users; otherwise " + checkURL
	} else if b.CredentialsFile == "" {
		return checkURL
	}
	user, err := loadUser(b.CredentialsFile)
	if err != nil {
		return err.Error()
	}
	var expires time.Time
	if user.claims.Expires != 0 {
		expires = time.Unix(user.claims.Expires, 0)
	}
	if problem := validityProblem(time.Unix(user.claims.NotBefore, 0), expires); problem != "" {
		return fmt.Sprintf("the JWT in credentials_file %s %s", b.CredentialsFile, problem)
	}
	return "check that credentials_file " + b.CredentialsFile + " is for this server, " +
		"and that its user and account are neither revoked nor expired"
}

// validityProblem returns "" if the current time is within the range. A zero until means no expiry.
func validityProblem(from, until time.Time) string {
	switch now := time.Now(); {
	case now.Before(from):
		return "is not valid before " + from.UTC().Format(time.RFC3339)
	case !until.IsZero() && now.After(until):
		return "expired at " + until.UTC().Format(time.RFC3339) + "; renew it"
	}
	return ""
}

var permissionViolation = regexp.MustCompile(`(?i)for (publish|subscription) to ("[^"]*")`)

// explainDenial wraps ErrDenied, and names the permission that is missing.
func explainDenial(err error) error {
	const remedy = `allow it, or see "Permissions" in the manual for all that simload needs`
	parts := permissionViolation.FindStringSubmatch(err.Error())
	switch {
	case errors.Is(err, nats.ErrMaxSubscriptionsExceeded):
		return fmt.Errorf("%w: this user may have no more subscriptions; "+
			"raise max_subscriptions (subs in a JWT) to 32 or more", ErrDenied)
	case parts == nil:
		return fmt.Errorf("%w (%w); %s", ErrDenied, err, remedy)
	case strings.EqualFold(parts[1], "publish"):
		return fmt.Errorf("%w: this user may not publish to %s; %s", ErrDenied, parts[2], remedy)
	}
	return fmt.Errorf("%w: this user may not subscribe to %s; %s", ErrDenied, parts[2], remedy)
}
