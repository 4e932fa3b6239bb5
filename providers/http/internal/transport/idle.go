package transport

import (
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/simload/simload/plugins/sdk"
)

// A server closes a connection that has been idle for some time. A request that crosses that close on the network gets
// no answer, through no fault of the server.
const (
	// minIdle is how long a connection must be unused to count as idle. Servers time out after a second or more, but the
	// idle time that simload measures can be a round trip shorter.
	minIdle = 250 * time.Millisecond
	// maxRoundTrip bounds how long after the request the close may arrive. A later close means that the server had
	// received the request.
	maxRoundTrip = time.Second

	forever = time.Duration(math.MaxInt64)
)

var processStart = time.Now()

// clock returns the time since the process started. Unlike time.Now, it reads only the monotonic clock.
func clock() time.Duration { return time.Since(processStart) }

// maxIdleFor is how long a connection may be idle and still be used, if the server closes it after timeout.
func maxIdleFor(timeout time.Duration) time.Duration {
	return timeout - min(timeout/2, maxRoundTrip)
}

// isIdleClose reports whether a close is attributed to the server's idle timeout, given how long the connection had
// been idle, and how long the request then waited.
func isIdleClose(idleFor, waited time.Duration) bool {
	return idleFor >= minIdle && waited <= maxRoundTrip
}

// isIdempotent reports whether a request may be sent twice (RFC 9110, 9.2.2).
func isIdempotent(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}

// idleCloseError means that a request crossed the close of an idle connection. Its value is how long the request
// waited.
type idleCloseError time.Duration

func (idleCloseError) Error() string { return "the idle connection was closed as the request was sent" }

// final returns the error to report if the request is not sent again.
func (idleCloseError) final(address string) error {
	return sdk.Kind(fmt.Errorf("%s closed an idle connection as the request was sent; set idle_timeout below the server's own", address), "connection_closed")
}

// recordResend adds the wait to t. It adds at least 1 ns, because a timing of zero means no sample.
func (waited idleCloseError) recordResend(t *Timings) { t.Resend += max(time.Duration(waited), 1) }
