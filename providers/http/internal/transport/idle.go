package transport

import (
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/simload/simload/plugins/sdk"
)

// A server closes a connection that has been idle for some time. A request that is sent in the
// round trip around that moment gets no answer, through no fault of the server.
const (
	// leastIdle is how long a connection must be unused to count as idle. Servers time out after
	// a second or more, and the idle time that simload measures can be a round trip shorter.
	leastIdle = 250 * time.Millisecond
	// longestRoundTrip bounds how long after the request the close may come. A later one means that the server had the request.
	longestRoundTrip = time.Second

	forever = time.Duration(math.MaxInt64)
)

var processStart = time.Now()

// clock returns the time since the process started. Unlike time.Now, it reads only the monotonic clock.
func clock() time.Duration { return time.Since(processStart) }

// maxIdleFor is how long a connection may be idle and still be used, if the server closes it after timeout.
func maxIdleFor(timeout time.Duration) time.Duration {
	return timeout - min(timeout/2, longestRoundTrip)
}

// closedForIdling reports whether a close is taken for the server's idle timeout,
// given how long the connection had been idle, and how long the request then waited.
func closedForIdling(idled, waited time.Duration) bool {
	return idled >= leastIdle && waited <= longestRoundTrip
}

// idempotent reports whether a request may be sent twice (RFC 9110, 9.2.2).
func idempotent(method string) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return true
	}
	return false
}

// idleClose is the error of a request that met the close of an idle connection. It holds how long the request waited.
type idleClose time.Duration

func (idleClose) Error() string { return "the idle connection was closed as the request was sent" }

// failure is the error of such a request if it is not sent again.
func (idleClose) failure(address string) error {
	return sdk.Kind(fmt.Errorf("%s closed an idle connection as the request was sent; set idle_timeout below the server's own", address), "connection_closed")
}

// count notes that the request is being sent again. A timing of zero would be no sample.
func (waited idleClose) count(t *Timings) { t.Resend += max(time.Duration(waited), 1) }
