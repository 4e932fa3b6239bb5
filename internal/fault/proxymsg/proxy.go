// Package proxymsg holds the messages that simload exchanges with a dependency's proxy: rules, logged calls and counts.
package proxymsg

import (
	"time"

	"github.com/simload/simload/internal/state"
)

// Rule has a proxy inject a fault. A call gets the first rule that matches it and wins its draw.
type Rule struct {
	// ID, if set, is what ProxyCounts.ByRule counts the rule's faults under.
	ID string `json:"id,omitempty"`
	// Method and Path are those of a Call. Empty matches any.
	Method string `json:"method,omitempty"`
	Path   string `json:"path,omitempty"`
	// Occurrence counts from 1, and only once a case has begun. 0 matches any.
	Occurrence int `json:"occurrence,omitempty"`
	// MatchLater also matches every later occurrence.
	MatchLater bool `json:"onward,omitempty"`
	// Run keeps the rule to requests with this X-Simload-Run. Empty touches all traffic.
	Run string `json:"run,omitempty"`
	// Percent is the chance for each matching call: 100 for all, 0 for none.
	Percent float64 `json:"percent"`

	Kind state.FaultKind `json:"kind"`
	// Status is what FaultError answers over HTTP, from 400 to 599. 0 is 500.
	Status int `json:"status,omitempty"`
	// Delay is the wait of FaultDelay. Lifting the rule passes the call on at once.
	Delay time.Duration `json:"delay,omitempty"`
	// Hold has FaultTimeout keep the call until the caller gives up. Lifting the rule answers it as without Hold.
	Hold bool `json:"hold,omitempty"`

	// Lifetime must be above 0. The proxy drops the rule this long after it was last set.
	Lifetime time.Duration `json:"lifetime"`
}

// Call is one request that reached a proxy during a case.
type Call struct {
	Dependency string `json:"dependency"`
	Method     string `json:"method"`
	// Path has its ids folded, as in /riders/{id}, and no query.
	Path string `json:"path"`
	// Occurrence counts the case's calls of this method and path, from 1.
	Occurrence int `json:"occurrence"`
	// Digest is the same for a request and its retry. It covers the method, the real path, the query and the start of the body.
	Digest string `json:"digest"`
	// Run is the request's X-Simload-Run, if any.
	Run string `json:"run"`

	// Start and End compare between the proxies of one machine. End is zero while the call is open.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Status is what the caller was answered, or 0 for nothing. For gRPC it is 200 if the
	// call was OK, and otherwise the HTTP status that stands for its code.
	Status int `json:"status"`
	// Injected is empty for a call that no rule touched.
	Injected state.FaultKind `json:"injected"`
	// GaveUp says that the caller left before the answer was complete.
	GaveUp bool `json:"gave_up"`
	// UpstreamError says why the upstream gave no answer. That is never an injected fault.
	UpstreamError string `json:"upstream_error"`
}

// Name is the method and the folded path, such as "GET /riders/{id}".
func (c Call) Name() string { return c.Method + " " + c.Path }

// Counts are a proxy's totals since it started.
type Counts struct {
	Calls int64 `json:"calls"`
	// Marked counts the calls that carried any X-Simload-Run.
	Marked   int64 `json:"marked"`
	Injected int64 `json:"injected"`
	// ByRule splits Injected by Rule.ID. Beyond 1,000 ids, those of lifted rules are forgotten.
	ByRule map[string]int64 `json:"by_rule"`
	// UpstreamErrors counts the calls that were passed on and got no answer.
	UpstreamErrors    int64  `json:"upstream_errors"`
	LastUpstreamError string `json:"last_upstream_error"`
	// Overflowed counts the calls that got no wait, or were refused, as the proxy had too many already.
	Overflowed int64 `json:"overflowed"`
}
