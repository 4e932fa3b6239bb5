// Package proxymsg defines the messages exchanged with a dependency's proxy: rules, logged calls and counters.
package proxymsg

import (
	"time"

	"github.com/simload/simload/internal/state"
)

// Rule tells a proxy to inject a fault. A call gets the first rule that matches it and passes its Percent draw.
type Rule struct {
	// ID, if set, is the rule's key in Counts.ByRule.
	ID string `json:"id,omitempty"`
	// Method and Path are compared with Call.Method and Call.Path. Empty matches any.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	// Occurrence selects the nth such call, from 1, since a test's case began. 0 matches any.
	Occurrence int `json:"occurrence,omitempty"`
	// MatchLater also matches every later occurrence.
	MatchLater bool `json:"onward,omitempty"`
	// Run limits the rule to requests with this X-Simload-Run header. Empty matches all traffic.
	Run string `json:"run,omitempty"`
	// Percent is the chance for each matching call: 100 for all, 0 for none.
	Percent float64 `json:"percent"`

	Kind state.FaultKind `json:"kind"`
	// Status is the HTTP status of a FaultError response, from 400 to 599. 0 means 500.
	Status int `json:"status,omitempty"`
	// Delay is how long FaultDelay waits. Removing the rule forwards a waiting call at once.
	Delay time.Duration `json:"delay,omitempty"`
	// Hold makes FaultTimeout wait until the caller disconnects. Removing the rule answers as if Hold were unset.
	Hold bool `json:"hold,omitempty"`

	// Lifetime must be above 0. The proxy drops the rule this long after it was last set.
	Lifetime time.Duration `json:"lifetime"`
}

// Call is one request that reached a proxy during a case.
type Call struct {
	Dependency string `json:"dependency"`
	Method     string `json:"method"`
	// Path has a placeholder for each id, as in /riders/{id}, and no query.
	Path string `json:"path"`
	// Occurrence counts the case's calls of this method and path, from 1.
	Occurrence int `json:"occurrence"`
	// Digest hashes the method, the real path, the query and the start of the body, so a retry has the same one.
	Digest string `json:"digest"`
	// Run is the request's X-Simload-Run, if any.
	Run string `json:"run"`

	// Start and End are comparable across the proxies of one machine. End is zero while the call is open.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Status is the response's status, or 0 if none was sent. For gRPC it is 200 if the call was OK, and otherwise the
	// HTTP status that corresponds to its code.
	Status int `json:"status"`
	// Injected is the kind of fault injected, or empty for none.
	Injected state.FaultKind `json:"injected"`
	// GaveUp is set if the caller disconnected before the response was complete.
	GaveUp bool `json:"gave_up"`
	// UpstreamError is why the upstream sent no response. It is never an injected fault.
	UpstreamError string `json:"upstream_error"`
}

// Name returns the method and the path, such as "GET /riders/{id}".
func (c Call) Name() string { return c.Method + " " + c.Path }

// Counts are a proxy's totals since it started.
type Counts struct {
	Calls int64 `json:"calls"`
	// WithRunHeader counts the calls that carried any X-Simload-Run.
	WithRunHeader int64 `json:"marked"`
	Injected      int64 `json:"injected"`
	// ByRule splits Injected by Rule.ID. Beyond 1,000 ids, those of removed rules are dropped.
	ByRule map[string]int64 `json:"by_rule"`
	// UpstreamErrors counts the calls that were forwarded and got no response.
	UpstreamErrors    int64  `json:"upstream_errors"`
	LastUpstreamError string `json:"last_upstream_error"`
	// Overflowed counts the calls that were refused, or not delayed, because the proxy was at capacity.
	Overflowed int64 `json:"overflowed"`
}
